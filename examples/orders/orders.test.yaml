name: lines add up by product, by customer and by the day in Paris
steps:
  - produce:
      orders:
        - key: o1
          value:
            customer: ann
            placed_at: "2026-03-01T10:00:00Z"
            lines: [{ sku: tea, qty: 1, price: "0.10" }, { sku: pot, qty: 3, price: "19.99" }]
        - key: o2
          value:
            { customer: ann, placed_at: "2026-03-01T23:30:00Z", lines: [{ sku: tea, qty: 2, price: "0.10" }] }
    expect:
      documents:
        sink://local/shop/products/s:tea: { units: 3, revenue: 0.30 }
        sink://local/shop/products/s:pot: { units: 3, revenue: 59.97 }
        sink://local/shop/customers/s:ann: { orders: 2, revenue: 60.27 }
        sink://local/shop/days/s:2026-03-01: { orders: 1, revenue: 60.07 }
        sink://local/shop/days/s:2026-03-02: { orders: 1, revenue: 0.20 }
---
name: an amended or cancelled order takes back what it gave
steps:
  - produce:
      orders:
        - key: o1
          value:
            { customer: ann, placed_at: "2026-03-01T10:00:00Z", lines: [{ sku: tea, qty: 2, price: "4.10" }] }
        - key: o2
          value:
            { customer: bob, placed_at: "2026-03-01T11:00:00Z", lines: [{ sku: tea, qty: 1, price: "4.10" }] }
  - produce:
      orders:
        - key: o1
          value:
            { customer: bob, placed_at: "2026-03-01T10:00:00Z", lines: [{ sku: cup, qty: 1, price: "3.25" }] }
    expect:
      documents:
        sink://local/shop/products/s:tea: { units: 1, revenue: 4.10 }
        sink://local/shop/products/s:cup: { units: 1, revenue: 3.25 }
        sink://local/shop/customers/s:ann: { orders: 0, revenue: 0 }
        sink://local/shop/customers/s:bob: { orders: 2, revenue: 7.35 }
        sink://local/shop/days/s:2026-03-01: { orders: 2, revenue: 7.35 }
  - produce:
      orders: [{ key: o1, value: null }, { key: o1, value: null }]
    expect:
      documents:
        sink://local/shop/orders/s:o1: null
        sink://local/shop/products/s:cup: { units: 0, revenue: 0 }
        sink://local/shop/customers/s:bob: { orders: 1, revenue: 4.10 }
        sink://local/shop/days/s:2026-03-01: { orders: 1, revenue: 4.10 }
---
name: an amendment with a bad line changes no total
steps:
  - produce:
      orders:
        - key: o1
          value:
            { customer: ann, placed_at: "2026-03-01T10:00:00Z", lines: [{ sku: tea, qty: 2, price: "4.10" }] }
        - key: o1
          value:
            customer: ann
            placed_at: "2026-03-01T10:00:00Z"
            lines: [{ sku: tea, qty: 9, price: "4.10" }, { sku: pot, qty: 1, price: "19,99" }]
    expect:
      documents:
        sink://local/shop/products/s:tea: { units: 2, revenue: 8.20 }
      dead_letters:
        - failure: { message: '"19,99" is no decimal number' }
