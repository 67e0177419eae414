programs: ./programs

sources:
  # The key is the SKU, and the value is { title, brand }, or null once the product is gone.
  products:
    topic: products
    uri: "sink://local/catalogue/products/s:{key}"
    action: merge
    program: product
    on_delete: delete
  # The key is the brand's id, and the value is { name }.
  brands:
    topic: brands
    uri: "sink://local/catalogue/brands/s:{key}"
    action: merge
    program: brand
    on_delete: ignore
