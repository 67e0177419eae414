return function(brand, change, ctx)
  brand = brand or { followers = {} }
  if brand.name == change.name then return sluice.KEEP end
  brand.name = change.name
  ctx.send{ uri = ctx.uri, program = "announce", document = { after = "" } }
  return brand
end
