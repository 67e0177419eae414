-- A template would delete a cancelled order unseen. This hands it to the Merge, which has something to take back.
return function(record, out)
  out.send{
    uri = sluice.uri("sink://local/shop/orders", record.key),
    program = "order",
    document = record.value or { cancelled = true },
  }
end
