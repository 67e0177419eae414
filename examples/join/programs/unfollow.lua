return function(brand, product)
  brand.followers[product.sku] = nil
  return brand
end
