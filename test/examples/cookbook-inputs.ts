// Random input for each example of the cookbook, and what a plain reduction makes of it. Money is counted in cents.
import { SeededRandom } from "../fakes/seeded-random.js";

const MINUTE = 60_000;

function dice(seed) {
  const random = new SeededRandom(seed);
  return (sides) => random.between(0, sides - 1);
}

const times = (length, make) => Array.from({ length }, (_, index) => make(index));
const money = (cents) => (cents / 100).toFixed(2);
const cents = (text) => Math.round(Number(text) * 100);
const timeText = (ms) => new Date(ms).toISOString().replace(".000", "");
const latestOf = (records) => [...new Map(records)].filter(([, value]) => value !== null);

export function orders(seed) {
  const roll = dice(seed);
  const order = () => ({
    customer: `c${roll(30)}`,
    // Up to 21:00 UTC, the day in Paris is the same.
    placed_at: timeText(Date.UTC(2024, 2, 1 + roll(5), roll(22))),
    lines: times(1 + roll(3), () => ({
      sku: `p${roll(40)}`,
      qty: 1 + roll(5),
      price: money(1 + roll(5000)),
    })),
  });
  const records = times(900, () => [`o${roll(400)}`, roll(8) === 0 ? null : order()]);

  const expected = { products: {}, customers: {}, days: {} };
  function add(totals, key, counter, count, amount) {
    const total = (totals[key] ??= { [counter]: 0, revenue: "0" });
    total[counter] += count;
    total.revenue = money(cents(total.revenue) + amount);
  }
  // An order that has been replaced leaves its totals in place, with nothing in them.
  const standing = new Set(latestOf(records).map(([, value]) => value));
  for (const [, value] of records) {
    if (value === null) continue;
    const weight = standing.has(value) ? 1 : 0;
    let sum = 0;
    for (const { sku, qty, price } of value.lines) {
      add(expected.products, sku, "units", weight * qty, weight * qty * cents(price));
      sum += weight * qty * cents(price);
    }
    add(expected.customers, value.customer, "orders", weight, sum);
    add(expected.days, value.placed_at.slice(0, 10), "orders", weight, sum);
  }
  return { records, expected };
}

/** Each amount is either more than the whole bank holds or too small to overdraw, so no outcome depends on the order. */
export function transfers(seed) {
  const roll = dice(seed);
  const [opening, huge] = [1_000_000, 100_000_000];
  const balances = Object.fromEntries(times(20, (index) => [`a${index}`, opening]));
  const outcomes = [];
  const refunds = [];
  const requests = times(900, () => {
    const [from, to, amount] = [`a${roll(20)}`, `a${roll(23)}`, roll(10) === 0 ? huge : 1 + roll(1000)];
    outcomes.push(amount === huge ? "overdraft" : "APPLIED");
    if (amount !== huge && to in balances) {
      balances[from] -= amount;
      balances[to] += amount;
    } else if (amount !== huge) {
      refunds.push(`${from} ${money(amount)} unknown_payee`);
    }
    return [from, { to, amount: money(amount) }];
  });
  const accounts = Object.fromEntries(Object.entries(balances).map(([id, n]) => [id, { balance: money(n) }]));
  const openings = Object.keys(balances).map((id) => [id, { balance: money(opening) }]);
  return { openings, requests, expected: { accounts, outcomes, refunds: refunds.sort() } };
}

/** Clicks of long ago, in the order of their time. Those of `closers` come two hours after all the others. */
export function clicks(seed, closers) {
  const roll = dice(seed);
  let now = Date.UTC(2024, 2, 1);
  const made = times(900, () => ({ user: `u${roll(60)}`, at: (now += 1000 * roll(30)) }));

  const sessions = [];
  const minutes = {};
  for (const { user, at } of made) {
    const open = sessions.find((session) => session.user === user && at - session.last < 30 * MINUTE);
    if (open) Object.assign(open, { last: at, clicks: open.clicks + 1 });
    else sessions.push({ user, first: at, last: at, clicks: 1 });
    (minutes[timeText(at - (at % MINUTE))] ??= []).push(user);
  }
  const summaries = {};
  for (const { user, first, last, clicks } of sessions)
    (summaries[user] ??= []).push({ started: timeText(first), seconds: (last - first) / 1000, clicks });
  const traffic = Object.fromEntries(
    Object.entries(minutes).map(([start, users]) => [
      start,
      [{ clicks: users.length, users: new Set(users).size }],
    ]),
  );

  const last = now + 120 * MINUTE;
  const all = [...made, ...closers.map((user) => ({ user, at: last }))];
  return {
    records: all.map(({ user, at }) => [user, { page: "/", at: timeText(at) }]),
    expected: {
      summaries,
      traffic,
      sessions: closers.toSorted(),
      minutes: [timeText(last - (last % MINUTE))],
    },
  };
}

/** The brand b0 has more products than one execution may send messages to, and gets its name last. */
export function catalogue(seed) {
  const roll = dice(seed);
  const products = [
    ...times(1050, (index) => [`big${index}`, { title: "t", brand: "b0" }]),
    ...times(450, (index) => [
      `p${roll(150)}`,
      roll(8) === 0 ? null : { title: `t${index}`, brand: `b${roll(8)}` },
    ]),
  ];
  const brands = [
    ...times(60, (index) => [`b${1 + roll(6)}`, { name: `n${index}` }]),
    ["b0", { name: "big" }],
  ];
  const names = Object.fromEntries(brands.map(([id, { name }]) => [id, name]));
  const expected = Object.fromEntries(
    latestOf(products).map(([sku, product]) => [sku, { ...product, brand_name: names[product.brand] }]),
  );
  return { products, brands, expected };
}
