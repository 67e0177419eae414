-- Adds the order to every total that it belongs to, or with a sign of -1 takes it out.
local function book(order, sign, ctx)
  local function add(totals, key, change)
    ctx.send{ uri = sluice.uri("sink://local/shop/" .. totals, key), program = "add", document = change }
  end

  local total = sluice.decimal(0)
  for _, line in ipairs(order.lines) do
    local revenue = sluice.decimal(line.price) * line.qty * sign
    add("products", line.sku, { units = line.qty * sign, revenue = revenue })
    total = total + revenue
  end
  add("customers", order.customer, { orders = sign, revenue = total })
  add("days", sluice.time.format(order.placed_at, "%F", "Europe/Paris"), { orders = sign, revenue = total })
end

-- The stored order is the record of what the totals were given.
return function(stored, order, ctx)
  if stored then book(stored, -1, ctx) end
  if order.cancelled then return sluice.DELETE end
  book(order, 1, ctx)
  return order
end
