import { expect, test } from "vitest";
import { parsePath } from "../../src/model/address.js";
import { Failure, unavailable } from "../../src/model/failure.js";
import { MemoryBudget } from "../../src/model/memory-budget.js";
import { PAGE_BYTES, scanPath } from "../../src/storage/path-scan.js";
import { interceptedStore } from "../fakes/intercepted-store.js";
import { MemoryStore } from "../fakes/memory-store.js";
import { at, helpersFor, ok } from "./store-fixtures.js";

test("a scan holds one page of the budget, outlasts a failure, and goes on from a cursor", async () => {
  const store = new MemoryStore();
  const { insert } = helpersFor(() => store);
  const sizes = { a: 0.6, b: 0.6, c: 1.5, d: 0 };
  await store.commit(
    Object.entries(sizes).map(([key, size]) =>
      insert(at("p", `s:${key}`), { text: "x".repeat(size * PAGE_BYTES) }),
    ),
  );
  let calls = 0;
  const { listing } = interceptedStore(store, async (_, endings) =>
    ++calls === 2 ? endings.refused(unavailable("away")) : endings.perform(),
  );
  const budget = new MemoryBudget();
  const scan = (cursor?) =>
    scanPath(listing, ok(parsePath("sink://test/p")), budget.open("scans"), { cursor });
  const seen = [];
  let cursor;
  for await (const page of scan()) {
    seen.push(
      page instanceof Failure ? page.message : page.documents.map(({ address }) => address.key.text).join(),
    );
    expect(budget.usedBytes).toBe(page.bytes ?? 0);
    cursor = page.cursor;
    if (seen.includes("b")) break;
  }
  expect([seen, budget.usedBytes]).toEqual([["a", "away", "b"], 0]);
  const rest = [];
  for await (const page of scan(cursor)) rest.push(...page.documents.map(({ address }) => address.key.text));
  expect(rest).toEqual(["c", "d"]);
});
