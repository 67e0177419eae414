-- One execution may send 1,000 messages, so a brand tells its followers a page at a time. `pairs` visits keys in order.
local PAGE = 500

return function(brand, page, ctx)
  local told = 0
  for sku in pairs(brand.followers) do
    if sku > page.after then
      ctx.send{
        uri = sluice.uri("sink://local/catalogue/products", sku),
        program = "label",
        document = { brand = ctx.key, name = brand.name },
      }
      told = told + 1
      if told == PAGE then
        ctx.send{ uri = ctx.uri, program = "announce", document = { after = sku } }
        break
      end
    end
  end
  return sluice.KEEP
end
