-- A product may come before its brand. The brand then has followers, and no name yet.
return function(brand, product, ctx)
  brand = brand or { followers = {} }
  brand.followers[product.sku] = true
  if brand.name then
    ctx.send{
      uri = sluice.uri("sink://local/catalogue/products", product.sku),
      program = "label",
      document = { brand = ctx.key, name = brand.name },
    }
  end
  return brand
end
