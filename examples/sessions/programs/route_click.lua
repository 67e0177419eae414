-- A window is a document whose key is the window's start.
return function(record, out)
  if record.value == nil then return end
  local minute = sluice.time.format(sluice.time.floor(record.time, "1m"))
  out.send{
    uri = sluice.uri("sink://local/web/minutes", minute),
    program = "count_click",
    document = { user = record.key },
  }
end
