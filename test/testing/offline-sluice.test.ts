import { join } from "node:path";
import { expect, test } from "vitest";
import { parseConfig } from "../../src/config/load.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { OfflineSluice } from "../../src/testing/offline-sluice.js";
import { folderWith } from "../support/folders.js";

const DAY_MS = 86_400_000;

function start(yaml, programs) {
  return OfflineSluice.start(parseConfig(`programs: .\n${yaml}`, join(folderWith(programs), "sluice.yaml")));
}

const parsed = (document) => JSON.parse(documentToJson(document, "json"));

test("a month passes with each of its timers, and none of its polls", async () => {
  const sluice = await start("outputs: { days: { topic: days } }", {
    "tick.lua": `return function(c, _, ctx)
      ctx.emit("days", { key = "k", value = ctx.time })
      ctx.set_timer("next", ctx.time + ${DAY_MS}, "tick", {})
      return {}
    end`,
  });
  const { nowMs } = sluice;
  const operations = [{ uri: "sink://local/a/s:a", action: "merge", program: "tick", document: {} }];
  await sluice.write({ completion_mode: "RETURN_AFTER_ACCEPTED", operations });
  await sluice.advance(30 * DAY_MS);
  expect(sluice.events("days").map(({ record }) => (Number(record.value) - nowMs) / DAY_MS)).toEqual([
    ...Array(31).keys(),
  ]);
  expect(sluice.services.environment.clock.elapsedMs()).toBeLessThan(600_000);
});

test("a backlog comes to rest, with every message that it sends", async () => {
  const sluice = await start(
    'sources: { in: { topic: in, uri: "sink://local/parts/s:{key}", action: merge, program: add } }',
    {
      "add.lua": `return function(c, i, ctx)
        if not i.total then ctx.send{ uri = "sink://local/all/s:all", program = "add", document = { n = i.n, total = true } } end
        return { n = (c and c.n or 0) + i.n }
      end`,
    },
  );
  await sluice.produce(
    "in",
    Array.from({ length: 1000 }, (_, n) => ({ key: n % 10, value: { n: 1 } })),
  );
  expect([...(await sluice.documents("sink://local/parts")).values()].map(parsed)).toEqual(
    Array(10).fill({ n: 100 }),
  );
  expect(parsed(await sluice.document("sink://local/all/s:all"))).toEqual({ n: 1000 });
  expect(await sluice.deadLetters()).toEqual([]);
});
