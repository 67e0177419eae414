import { expect, test } from "vitest";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { KEY, NOW_MS, openLua, parse, rulesOf } from "./harness.js";

const { lua } = await openLua("wasm");
const COUNTING = `return function(c, i)
  c = c or { n = 0, runs = 0 }
  c.n, c.runs = c.n + i.n, c.runs + 1
  assert(c.n ~= 13, "unlucky")
  return c
end`;

async function merged(documents, program) {
  const series = {
    program: { name: "p", ...program },
    length: documents.length,
    incomingAt: (index) => parse(documents[index]),
    timeAt: () => NOW_MS,
    causeAt: () => undefined,
  };
  const { document, failures, timeout } = await lua.merge({
    key: KEY,
    rules: rulesOf("json"),
    current: undefined,
    steps: [series],
  });
  const stopped = timeout && [timeout.index, timeout.starved, timeout.failure.message];
  return {
    ...(document && JSON.parse(documentToJson(document, "json"))),
    failed: [...(failures?.keys() ?? [])],
    stopped,
  };
}

const amounts = (...all) => all.map((n) => `{"n":${n}}`);

test.each([
  [amounts(1, 5_000_000_000, -2), { n: 4_999_999_999, runs: 1 }],
  [amounts(1, 2, 0.5, 3, 4), { n: 10.5, runs: 3 }],
  [amounts(1, 2, 2 ** 52, 3), { n: 2 ** 52 + 6, runs: 3 }],
  [['{"k":"a","n":1}', '{"k":"a","n":2}', '{"k":"b","n":4}', '{"n":8}', '{"n":1,"z":0}'], { n: 16, runs: 4 }],
  [amounts(10, 2, 1), { n: 12, runs: 2, failed: [2] }],
])(
  "Merges are summed as far as they are alike, and run alone once that fails (%#)",
  async (documents, expected) => {
    expect(await merged(documents, { source: COUNTING, sums: ["n"] })).toMatchObject(expected);
  },
);

test("a Merge that blocks, or fails though it must apply, stops the chain and is to be run again", async () => {
  const blocking = 'return function(c, i, ctx) if i.n == 2 then pcall(ctx.block, "not yet") end return i end';
  expect(await merged(amounts(1, 2, 3), { source: blocking })).toEqual({
    n: 1,
    failed: [],
    stopped: [1, true, expect.stringMatching(/is blocked.*: not yet/)],
  });
  expect(await merged(amounts(1, 12, 3), { source: COUNTING, mustApply: true })).toMatchObject({
    failed: [],
    stopped: [1, true, expect.stringContaining("unlucky")],
  });
});

test("a function is used again only if its chunk says so, and never with a library that another has changed", async () => {
  const counting =
    "local runs = 0 return function() runs = runs + 1 return { runs = runs, pi = math.pi } end";
  const reusable = { source: `${counting}, sluice.REUSABLE` };
  expect(await merged(amounts(1, 2, 3), { source: counting })).toMatchObject({ runs: 1 });
  expect(await merged(amounts(1, 2, 3), reusable)).toMatchObject({ runs: 3 });
  await merged(amounts(1), { source: "return function(c, i) math = { pi = 3 } return i end" });
  expect(await merged(amounts(1), reusable)).toMatchObject({ runs: 1, pi: Math.PI });
});
