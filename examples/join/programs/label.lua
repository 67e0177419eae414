return function(product, label, ctx)
  if product and product.brand == label.brand then
    product.brand_name = label.name
    return product
  end
  -- The product is gone, or has another brand.
  ctx.send{
    uri = sluice.uri("sink://local/catalogue/brands", label.brand),
    program = "unfollow",
    document = { sku = ctx.key },
  }
  return sluice.KEEP
end
