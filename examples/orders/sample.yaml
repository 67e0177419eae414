- say: Ann and Bob place three orders.
  produce:
    orders:
      - key: o1
        value:
          customer: ann
          placed_at: "2026-03-01T10:00:00Z"
          lines: [{ sku: tea, qty: 2, price: "4.10" }, { sku: pot, qty: 1, price: "19.99" }]
      - key: o2
        value:
          { customer: bob, placed_at: "2026-03-01T12:00:00Z", lines: [{ sku: tea, qty: 1, price: "4.10" }] }
      - key: o3
        value:
          { customer: ann, placed_at: "2026-03-02T09:00:00Z", lines: [{ sku: cup, qty: 4, price: "3.25" }] }
- say: Bob makes it five teas, and Ann cancels the cups.
  produce:
    orders:
      - key: o2
        value:
          { customer: bob, placed_at: "2026-03-01T12:00:00Z", lines: [{ sku: tea, qty: 5, price: "4.10" }] }
      - { key: o3, value: null }
