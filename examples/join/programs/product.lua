return function(stored, product, ctx)
  if stored and stored.brand == product.brand then
    product.brand_name = stored.brand_name
  else
    ctx.send{
      uri = sluice.uri("sink://local/catalogue/brands", product.brand),
      program = "follow",
      document = { sku = ctx.key },
    }
  end
  return product
end
