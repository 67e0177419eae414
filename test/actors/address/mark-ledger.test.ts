import { expect, test } from "vitest";
import { MarkLedger, MAX_TRANSACTION_MARKS } from "../../../src/actors/address/mark-ledger.js";
import { invalid } from "../../../src/model/failure.js";
import { range } from "../log-rig.js";
import { add, brief, Rig } from "../rig.js";

const CONTEXT = { nowMs: 0, scope: "", hash: () => "" };
const strict = (source, txid = 1) => ({ transaction: { source, txid, mode: "strict" } });

test("30,000 failures on one document share one list, and each is found again in a few steps", () => {
  const tenure = { name: "p0", revoked: false, committedOffset: 0 };
  const claim = (offset) => ({ kind: "record", tenure, offset, once: undefined });
  const ledger = new MarkLedger([], CONTEXT);
  const lists = new Set();
  for (const offset of range(30_000)) {
    ledger.admit(claim(offset * 2));
    ledger.conclude(claim(offset * 2), invalid("refused"));
    lists.add(ledger.marks[0].failures);
  }
  const [mark] = ledger.marks;
  expect([lists.size, mark.failures.length]).toEqual([1, 30_000]);

  let looks = 0;
  const failures = new Proxy(mark.failures, { get: (list, at) => (looks++, list[at]) });
  const again = new MarkLedger([{ ...mark, failures }], CONTEXT);
  const recalled = [0, 1, 40_000, 59_997, 59_998].map((offset) => brief(again.admit(claim(offset))));
  expect(recalled).toEqual([
    "INVALID_ARGUMENT",
    "duplicate",
    "INVALID_ARGUMENT",
    "duplicate",
    "INVALID_ARGUMENT",
  ]);
  expect(looks).toBeLessThan(100);

  again.admit(claim(60_000));
  again.conclude(claim(60_000), invalid("refused"));
  expect(mark.failures).toHaveLength(30_000);
});

test("a document takes 1,000 transaction sources, and refuses the next until one expires", async () => {
  const rig = new Rig(undefined, { markRetentionMs: 60_000 });
  const node = rig.node();
  const sent = range(1200).map((job) => node.send([add("k", 1)], strict(`job-${job}`)));
  const results = (await rig.settle(Promise.all(sent))).flat();
  expect(results.filter(({ failure }) => failure)).toHaveLength(200);
  expect(results.at(-1).failure).toMatchObject({
    code: "RESOURCE_EXHAUSTED",
    retryable: false,
    message: expect.stringMatching(/1000 transaction sources.*Idempotency-Key/),
  });
  expect([rig.stored("k"), await node.write([add("k", 1)], strict("job-0", 2))]).toEqual([
    { n: MAX_TRANSACTION_MARKS },
    ["APPLIED"],
  ]);
  await rig.clock.advance(61_000);
  expect(await node.write([add("k", 1)], strict("job-1199"))).toEqual(["APPLIED"]);
});

test("a repeated txid returns its document only until another write", async () => {
  const rig = new Rig();
  const send = async () =>
    (await rig.settle(rig.node().send([add("k", 1, { returnDocument: true })], strict("job"))))[0];
  await send();
  expect(rig.decode((await send()).document)).toEqual({ n: 1 });
  await rig.node().write([add("k", 10)]);
  expect(await send()).toEqual({
    status: "APPLIED",
    duplicate: true,
    documentDropped: expect.objectContaining({ message: expect.stringContaining("written since") }),
  });
});
