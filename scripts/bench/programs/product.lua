local array, object = sink.v1.array, sink.v1.object

return function(product, update)
  product.n = product.n + 1
  object.replace_nonempty_string(product, update, "title")
  product.tags = array.union_strings(product.tags, update.tags)
  product.prices = array.keep_tail(array.append_all(product.prices, update.prices), 10)
  for _, variant in ipairs(product.variants) do
    if variant.sku == update.sku then variant.stock = update.stock end
  end
  product.updated_at = sink.v1.time.now()
  return product
end
