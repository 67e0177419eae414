name: products carry their brand's name, whichever came first, and follow a rename
steps:
  - produce:
      products: [{ key: tea, value: { title: Tea, brand: b1 } }]
  - produce:
      brands: [{ key: b1, value: { name: Leaf } }]
  - produce:
      products:
        [{ key: pot, value: { title: Pot, brand: b1 } }, { key: tea, value: { title: Green tea, brand: b1 } }]
    expect:
      documents:
        sink://local/catalogue/products/s:tea: { title: Green tea, brand: b1, brand_name: Leaf }
        sink://local/catalogue/products/s:pot: { title: Pot, brand: b1, brand_name: Leaf }
  - produce:
      brands: [{ key: b1, value: { name: Leaf & Co } }]
    expect:
      fields:
        sink://local/catalogue/products/s:tea: { brand_name: Leaf & Co }
        sink://local/catalogue/products/s:pot: { brand_name: Leaf & Co }
---
name: a rename passes over a product that has moved or gone
steps:
  - produce:
      brands: [{ key: b1, value: { name: Leaf } }, { key: b2, value: { name: Kiln } }]
      products:
        [{ key: tea, value: { title: Tea, brand: b1 } }, { key: pot, value: { title: Pot, brand: b1 } }]
  - produce:
      products: [{ key: tea, value: null }, { key: pot, value: { title: Pot, brand: b2 } }]
  - produce:
      brands: [{ key: b1, value: { name: Leaf & Co } }]
    expect:
      documents:
        sink://local/catalogue/products/s:tea: null
        sink://local/catalogue/products/s:pot: { title: Pot, brand: b2, brand_name: Kiln }
        sink://local/catalogue/brands/s:b1: { name: Leaf & Co, followers: {} }
