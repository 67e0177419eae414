import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { parseConfig } from "../../src/config/load.js";
import { checkConfig } from "../../src/cli/check-config.js";
import { ADD } from "../http/harness.js";
import { runSluice } from "../support/sluice-process.js";
import { EMBEDDED, folderWith } from "../actors/stream-rig.js";

// Nothing here is connected to.
const brokers = ["127.0.0.1:9092"];
const stores = {
  primary: { storage: { driver: "mongodb", uri: "mongodb://127.0.0.1" }, log: { driver: "kafka", brokers } },
  search: { storage: { driver: "opensearch", endpoints: ["http://127.0.0.1:9200"] } },
  local: EMBEDDED,
};
const from = "sink://primary/bank/accounts";
const feed = (more) => ({ feeds: { f: { from, topic: "out", ...more } } });
const copy = (from, to) => ({ from, to });
const source = (more) => ({ sources: { s: { topic: "in", uri: `${from}/s:{key}`, ...more } } });

async function check(settings) {
  const folder = folderWith({ "add.lua": ADD, "bad.avsc": '{"type":"nothing"}' });
  const yaml = stringify({ stores, programs: ".", ...settings });
  return checkConfig(parseConfig(yaml, join(folder, "sluice.yaml")), undefined, []);
}

const routed = (more) => source({ uri: undefined, route: "add", store: "primary", ...more });
const merging = (more) => source({ action: "merge", program: "add", ...more });

it("warns of a source that merges and does not say what a delete does", async () => {
  expect((await check(merging({}))).warnings).toEqual([
    expect.stringMatching(/^sources\.s: .*on_delete: ignore/),
  ]);
  for (const settings of [merging({ on_delete: "delete" }), source({}), routed({ format: "int32" })])
    expect((await check(settings)).warnings).toEqual([]);
});

it.each([
  [source({ uri: `${from}/s:{value.items.*.sku}` }), /sources\.s\.uri can never match.* use a `route`/],
  [source({ uri: `${from}/s:{value.items[0].sku}` }), /can never match.*items\.0\.sku/],
  [source({ uri: undefined }), /uri is required, unless the source has a `route`/],
  [source({ format: "int32" }), /format is int32.* needs a `route`/],
  [source({ where: "record.value >" }), /^sources\.s\.where: /],
  [source({ where: 'require("rules").keep(record)' }), /^sources\.s\.where: .*no lib\/rules\.lua/],
  [source({ time: "{value.at}" }), /time needs `action: merge` or a `route`/],
  [merging({ time: "value.at" }), /time must be one placeholder/],
  [merging({ idle: "1m" }), /idle needs `time`/],
  [routed({ store: undefined }), /route needs a `store`/],
  [routed({ store: "primry" }), /store names a Store that is not configured/],
  [routed({ route: "ad" }), /sources\.s\.route: the `programs` folder has no ad\.lua/],
  [routed({ where: "true" }), /where cannot go with `route`/],
  [feed({ where: "doc.n >" }), /feeds\.f\.where: /],
  [feed({ select: { a: "doc.a", b: "return 1" } }), /^feeds\.f\.select\.b: /],
  [feed({ select: "a" }), /line \d+: feeds\.f\.select must be a list of fields, or a mapping/],
  [feed({ select: ["a", "b"], inject: { a: "key" } }), /line \d+: feeds\.f\.inject .*"b" has no injector/],
  [feed({ select: ["a", "b"], inject: { a: "key", b: "key" } }), /another field is there/],
  [feed({ inject: { a: "key" } }), /inject needs `select`/],
  [feed({ select: ["a"], watch: ["b"] }), /watch names "b", which is not selected/],
  [feed({ from: "sink://search/accounts" }), /no Log\. Configure stores\.search\.log/],
  [feed({ from: "sink://primry/bank/accounts" }), /Did you mean "primary"/],
  [feed({ from: "sink://primary/accounts" }), /database\/collection/],
  [
    feed({ from: "sink://local/accounts", topic: "local-writes" }),
    /topic is the Log or the dead-letter topic of stores\.local/,
  ],
  [
    source({ uri: "sink://local/a/s:{key}", topic: "local-writes.dlq" }),
    /topic is the Log or the dead-letter/,
  ],
  [source({ uri: "sink://local/a/s:{key}", group: "sluice-local" }), /is also that of stores\.local\.log/],
  [feed({ tls: true }), /tls needs `brokers`/],
  [feed({ topic: "primary-writes" }), /topic is the Log or the dead-letter topic of stores\.primary/],
  [
    feed({ from: "sink://local/a", brokers, topic: "primary-writes.dlq" }),
    /dead-letter topic of stores\.primary/,
  ],
  [feed({ to: "sink://search/accounts" }), /either `topic` or `to`/],
  [feed({ topic: undefined, to: from }), /to is the feed's own path/],
  [
    feed({ topic: undefined, to: "sink://search/a", key_encoding: "json" }),
    /key_encoding is for a feed with a `topic`/,
  ],
  [feed({ dealy: "1s" }), /Did you mean "delay"/],
  [{ feeds: { "a/b": { from, topic: "out" } } }, /is no name/],
  [
    {
      feeds: {
        a: copy(from, "sink://local/x"),
        b: copy("sink://local/x", "sink://local/y"),
        c: copy("sink://local/y", from),
      },
    },
    /feeds\.a\.to leads back to the feed's own path, in the cycle a, b, c/,
  ],
  [source({ uri: `${from}/{value.id}` }), /sources\.s\.uri is no URI template: its last segment must state/],
  [source({ uri: "sink://search/accounts/s:{key}" }), /no Log/],
  [source({ action: "merge" }), /needs a `program`/],
  [source({ action: "merge", program: "ad" }), /has no ad\.lua\. Did you mean "add"/],
  [source({ format: "avro" }), /either a `schema` file or a `registry`/],
  [source({ format: "avro", schema: "bad.avsc" }), /bad\.avsc is no Avro schema: unknown type/],
  [
    source({ format: "avro", registry: "http://me:secret@127.0.0.1" }),
    /^(?!.*secret).*must hold no credentials/,
  ],
  [source({ format: "debezium", unavailable_value: "hex:zz" }), /unavailable_value must have pairs of hex/],
  [source({ topic: "primary-writes" }), /is the Log or the dead-letter topic of the Store/],
  [source({ group: "sluice-primary" }), /also that of stores\.primary\.log/],
])("config check refuses %j", async (settings, expected) => {
  await expect(check(settings)).rejects.toThrow(expected);
});

it.each([
  feed({ topic: "primary-writes", brokers: ["127.0.0.1:9093"] }),
  {
    feeds: {
      a: copy(from, "sink://local/x"),
      b: copy(from, "sink://local/y"),
      c: copy("sink://local/y", "sink://local/x"),
    },
  },
  { ...source({ topic: "out" }), ...feed({}) },
  { ...feed({}), stores: { primary: { engines: ["http://127.0.0.1:8081"] } } },
])("config check takes %j", async (settings) => {
  expect((await check(settings)).stores).toContain("primary");
});

it.each(["sources", "feeds", "bank-example"])("the examples in %s.md are valid", (name) => {
  const page = readFileSync(new URL(`../../docs/${name}.md`, import.meta.url), "utf8");
  const examples = [...page.matchAll(/^```yaml\n([^]*?)^```$/gm)].map(([, text]) => ({
    stores,
    ...parse(text),
  }));
  expect(examples).not.toEqual([]);
  for (const example of examples) expect(() => parseConfig(stringify(example), name)).not.toThrow();
});

it("the command exits 1 on a bad expression", async () => {
  const cwd = folderWith({ "sluice.yaml": stringify({ stores, ...feed({ where: "doc.n >" }) }) });
  expect(await runSluice(["config", "check", "--config", "sluice.yaml"], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("feeds.f.where"),
  });
});
