- say: Three products arrive before their brands.
  produce:
    products:
      - { key: tea, value: { title: Green tea, brand: b1 } }
      - { key: pot, value: { title: Teapot, brand: b1 } }
      - { key: cup, value: { title: Cup, brand: b2 } }
- say: The brands arrive.
  produce:
    brands:
      - { key: b1, value: { name: Leaf } }
      - { key: b2, value: { name: Kiln } }
- say: The teapot moves to Kiln, and Leaf becomes Leaf & Co.
  produce:
    products: [{ key: pot, value: { title: Teapot, brand: b2 } }]
    brands: [{ key: b1, value: { name: Leaf & Co } }]
