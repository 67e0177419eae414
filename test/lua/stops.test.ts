import { describe, expect, test } from "vitest";
import { ConfiguredEffects } from "../../src/actors/effects/effect-rules.js";
import { systemWatchdog } from "../../src/lua/watchdog.js";
import { parseAddress } from "../../src/model/address.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { NO_CAUSE } from "../../src/model/effects.js";
import { KEY, NOW_MS, openLua, parse, rulesOf } from "./harness.js";

const [ROUNDS, CHAINS, STEPS] = [10, 100, 10];
const rules = rulesOf("bson");
const WIDE = JSON.stringify(Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`f${n}`, n])));

const effects = new ConfiguredEffects({
  limits: { maxEffects: 100, maxTimers: 10, maxMessageHops: 10, maxPendingEffects: 1000 },
  program: (name) => ({ name, source: "" }),
  target: () => ({ rules, maxRecordBytes: 1e6, check: () => undefined }),
  output: () => expect.unreachable("nothing is emitted"),
});
const address = parseAddress("sink://main/db/things/s:k");
const setting = { address, effects, timers: [], roomBytes: Infinity, firesUpToMs: NOW_MS };
const cause = { ...NO_CAUSE, hops: 1, senders: ["sink://main/db/things/s:sender"], onFailure: "refund" };

/** Each spends its time in another of the coders that all of the process shares. */
const WORK = {
  "reads JSON": `c.n = c.n + sluice.json.decode('${WIDE}').f1 return c`,
  "sends an Upsert": "c.n = c.n + 1 ctx.send{ uri = ctx.uri, document = i } return c",
  "tells a sender of a failure": "ctx.refuse('no')",
};

/** Stops every trial after a millisecond, as a machine that is short of CPU may. */
function hastyWatchdog() {
  const real = systemWatchdog();
  return { run: (timeoutMs, work) => real.run(timeoutMs < 20 ? 1 : timeoutMs, work) };
}

describe("a stop by the clock changes no result of a program that", () => {
  test.each(Object.entries(WORK))("%s", async (_, body) => {
    // A pattern makes it run under the watchdog.
    const source = `return function(c, i, ctx) ctx.uri:find("s") ${body} end`;
    const incoming = parse(WIDE, "bson");
    const series = {
      program: { name: "p", source },
      length: STEPS,
      incomingAt: () => incoming,
      timeAt: () => NOW_MS,
      causeAt: () => cause,
    };
    const chain = { key: KEY, rules, current: parse('{"_id":"k","n":0}', "bson"), steps: [series], setting };
    const run = async ({ lua }) => {
      const { document, output, failures, timeout } = await lua.merge(chain);
      return JSON.stringify([documentToJson(document, "bson"), output?.items, failures?.size, timeout]);
    };
    const expected = await run(await openLua("wasm"));
    expect(expected).toMatch(/"n\\":10|refund/);

    const hasty = await openLua("wasm", { watchdog: hastyWatchdog() });
    for (let round = 0; round < ROUNDS; round++) {
      const results = await Promise.all(Array.from({ length: CHAINS }, () => run(hasty)));
      expect(new Set(results)).toEqual(new Set([expected]));
    }
    expect(hasty.lua.report().resets).toBeGreaterThan(0);
  });
});
