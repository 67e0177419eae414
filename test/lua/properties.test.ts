import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { LUA_ENGINES } from "../../src/lua/limits.js";
import { validateBson } from "../../src/model/codec/bson-validator.js";
import { preparePut } from "../../src/model/document-rules.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { bsonDocument, fuzz as search, good, jsonObjectText } from "../model/arbitraries.js";
import { KEY, NOW_MS, openLua, parse, programOf, rulesOf, stepOf } from "./harness.js";
import { bodies, documents } from "./programs.js";

const runtimes = { wasm: (await openLua("wasm")).lua, fengari: (await openLua("fengari")).lua };
const fuzz = { ...search, numRuns: Math.ceil(search.numRuns / 3) };
const DIALECTS = ["json", "bson"] as const;
const VISIT =
  "local function visit(t) for _, v in pairs(t) do if type(v) == 'table' then visit(v) end end end";

function chainsOf(dialect) {
  const rules = rulesOf(dialect, { maxBytes: 4000, maxDepth: 5 });
  return fc
    .tuple(
      fc.option(documents[dialect], { nil: undefined }),
      bodies,
      fc.array(documents[dialect], { minLength: 1, maxLength: 3 }),
    )
    .map(([current, programs, incoming]) => ({
      key: KEY,
      rules,
      current: current === undefined ? undefined : good(preparePut(parse(current, dialect), KEY, rules)),
      steps: programs.map((body, n) => ({
        ...stepOf(body, incoming[n % incoming.length], dialect),
        observedAtMs: NOW_MS + (n >> 1),
      })),
    }));
}

function outcomeOf({ document, failures, timeout }, dialect) {
  expect(timeout).toBeUndefined();
  return {
    text: document && documentToJson(document, dialect),
    bytes: document?.toString("hex"),
    failures: [...(failures ?? [])].map(([index, { code, message }]) => ({ index, code, message })),
  };
}

async function compareWithSingleSteps(lua, chain) {
  const { dialect } = chain.rules;
  const untouched = chain.current && Buffer.from(chain.current);
  const together = await lua.merge(chain);
  let document = untouched;
  const failures = new Map();
  for (const [index, step] of chain.steps.entries()) {
    const alone = await lua.merge({ ...chain, current: document, steps: [step] });
    if (alone.failures) failures.set(index, alone.failures.get(0));
    // Through text, as a Store of JSON does it.
    document = alone.document && parse(documentToJson(alone.document, dialect), dialect);
  }
  expect(outcomeOf(together, dialect)).toEqual(
    outcomeOf({ document, failures, timeout: undefined }, dialect),
  );
  expect(chain.current).toEqual(untouched);
  return failures;
}

describe.each(DIALECTS)("in the %s dialect", (dialect) => {
  test.each(LUA_ENGINES)(
    "a chain on %s gives what storing and loading after each step would",
    async (engine) => {
      const lua = runtimes[engine];
      let [applied, failed] = [0, 0];
      await fc.assert(
        fc.asyncProperty(chainsOf(dialect), async (chain) => {
          const failures = await compareWithSingleSteps(lua, chain);
          failed += failures.size;
          applied += chain.steps.length - failures.size;
        }),
        engine === "wasm" ? fuzz : { ...fuzz, numRuns: Math.ceil(fuzz.numRuns / 4) },
      );
      expect(failed).toBeGreaterThan(0);
      expect(applied).toBeGreaterThan(2 * failed);
    },
  );

  // From its second step on, a chain tries to overwrite numbers where they lie.
  test.each([
    "c.a, c.b = c.b, c.a",
    "c.a = c.b",
    "c.a.n = c.a.n + 1",
    "c.a.n = nil",
    "c.wide = c.wide - 1",
    "c.narrow = c.narrow + 1",
    "c.narrow = c.narrow * 1.0",
    "c.float = 2",
    "c.float = c.float / 0",
    "c.text = 'cd'",
    "c.flag = not c.flag",
    "c._id = 5",
    "c.narrow = 0 c.float = type",
  ])("a chain gives the same at the edge of patching: %s", async (change) => {
    const rules = rulesOf(dialect);
    const fields =
      '"a":{"n":1},"b":{"n":5},"wide":2147483648,"narrow":2147483647,"float":1.5,"text":"ab","flag":true';
    const current = parse(`{"_id":4,${fields}}`, dialect);
    const bodies = ["", change, "c.b.n = (c.b.n or 0) + (math.type(c.float) == 'float' and 1 or 2)", ""];
    const steps = bodies.map((body) => stepOf(`${body} return c`));
    await compareWithSingleSteps(runtimes.wasm, { key: { kind: "int64", value: 4n }, rules, current, steps });
  });

  test.each(LUA_ENGINES)("on %s, a step does not see where the last one's `next` stopped", async (engine) => {
    const bodies = ["", "next(c, '_id')", "c.b = 1 c.z = #next(c, 'a') c.b = nil"];
    await compareWithSingleSteps(runtimes[engine], {
      key: KEY,
      rules: rulesOf(dialect),
      current: good(preparePut(parse('{"a":1,"long":2,"z":0}', dialect), KEY, rulesOf(dialect))),
      steps: bodies.map((body) => stepOf(`${body} return c`)),
    });
  });

  test("the engines agree within 32-bit integers", async () => {
    let compared = 0;
    await fc.assert(
      fc.asyncProperty(chainsOf(dialect), async (chain) => {
        const narrow = outcomeOf(await runtimes.fengari.merge(chain), dialect);
        if (narrow.failures.some(({ message }) => message.includes("32-bit"))) return;
        const wide = outcomeOf(await runtimes.wasm.merge(chain), dialect);
        // Lua 5.3 and 5.4 word their own errors differently.
        for (const failure of [...narrow.failures, ...wide.failures])
          failure.message = failure.message.replace(/(line \d+):.*/, "$1");
        expect(narrow).toEqual(wide);
        compared++;
      }),
      { ...fuzz, numRuns: Math.ceil(fuzz.numRuns / 2) },
    );
    expect(compared).toBeGreaterThan(fuzz.numRuns / 4);
  });
});

test("the lookups of earlier steps do not decide how a float is spelt", async () => {
  const lookups = "local _ = c.m1, c.m2, c.m3, c.m4, c.m5";
  await compareWithSingleSteps(runtimes.wasm, {
    key: KEY,
    rules: rulesOf("json"),
    current: parse(`{"float":1.5,"digits":1.10,"text":"${"x".repeat(40)}"}`),
    steps: ["", lookups, `${lookups} c.float = 1.1`].map((body) => stepOf(`${body} return c`)),
  });
});

test("a result does not depend on how much of the documents was loaded", async () => {
  await fc.assert(
    fc.asyncProperty(chainsOf("bson"), async (chain) => {
      const loadAll = (source: string) => source.replace("(c, i)", `(c, i) ${VISIT} visit(c or {}) visit(i)`);
      const steps = chain.steps.map((step) => ({
        ...step,
        program: { name: "p", source: loadAll(step.program.source) },
      }));
      const eager = await runtimes.wasm.merge({ ...chain, steps });
      expect(outcomeOf(await runtimes.wasm.merge(chain), "bson")).toEqual(outcomeOf(eager, "bson"));
    }),
    fuzz,
  );
});

describe.each(LUA_ENGINES)("any document crosses the bridge of %s and comes back the same", (engine) => {
  const anyDocument = {
    json: jsonObjectText.map((text) => parse(`{"v":${text}}`)),
    bson: bsonDocument.map((inner) => {
      const document = Buffer.concat([Buffer.from("\0\0\0\0\x03v\0"), inner, Buffer.of(0)]);
      document.writeInt32LE(document.length);
      return document;
    }),
  };

  test.each(DIALECTS)("%s", async (dialect) => {
    const rules = rulesOf(dialect);
    let crossed = 0;
    await fc.assert(
      fc.asyncProperty(anyDocument[dialect], async (incoming) => {
        const stored = good(preparePut(incoming, KEY, rules));
        for (const [body, current] of [
          [`${VISIT} visit(c) return c`, stored],
          [`${VISIT} visit(i) return {v = i.v}`, undefined],
        ] as const) {
          const steps = [{ program: programOf(body), incoming, observedAtMs: NOW_MS }];
          const { document, failures } = await runtimes[engine].merge({ key: KEY, rules, current, steps });
          if (engine === "fengari" && failures?.get(0)?.message.includes("32-bit")) return;
          expect(failures?.get(0)).toBeUndefined();
          expect(documentToJson(document!, dialect)).toBe(documentToJson(stored, dialect));
          expect(document).toEqual(stored);
          if (dialect === "bson") expect(validateBson(document!, dialect)).toBeUndefined();
        }
        crossed++;
      }),
      fuzz,
    );
    expect(crossed).toBeGreaterThan(fuzz.numRuns / 4);
  });
});
