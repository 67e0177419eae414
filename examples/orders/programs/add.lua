return function(total, change)
  total = total or {}
  total.revenue = sluice.decimal(total.revenue or 0) + change.revenue
  if change.units then total.units = (total.units or 0) + change.units end
  if change.orders then total.orders = (total.orders or 0) + change.orders end
  return total
end
