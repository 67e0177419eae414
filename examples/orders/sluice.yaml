programs: ./programs

sources:
  # The key is the order's id. The value is the whole order as it stands, or null once it is cancelled.
  orders: { topic: orders, store: local, route: route_order }
