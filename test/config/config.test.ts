import { describe, expect, test } from "vitest";
import { DEFAULT_LOG_SETTINGS } from "../../src/actors/ports/log-settings.js";
import { DEFAULT_STORE_SETTINGS } from "../../src/actors/ports/store-settings.js";
import { parseConfig } from "../../src/config/load.js";
import { checkConfig } from "../../src/cli/check-config.js";
import { logSettings, storeSettings } from "../../src/service/wiring/settings.js";

const parse = (yaml, variables = {}) => parseConfig(yaml, "sluice.yaml", { variables });

function messageOf(yaml) {
  try {
    parse(yaml, { SECRET: "hunter2" });
  } catch (error) {
    return error.message;
  }
  throw new Error(`It was taken: ${yaml}`);
}

test("an empty file gives one embedded Store, and the actors' own defaults", () => {
  const config = parse("");
  expect(config.http).toMatchObject({ host: "127.0.0.1", port: 8080 });
  expect(config.stores).toMatchObject({
    local: { storage: { driver: "embedded" }, log: { driver: "embedded" } },
  });
  expect(storeSettings(config, config.stores.local)).toEqual(DEFAULT_STORE_SETTINGS);
  expect(logSettings(config, "local", config.stores.local.log)).toEqual({
    ...DEFAULT_LOG_SETTINGS,
    topic: "local-writes",
    group: "sluice-local",
    drainTimeoutMs: expect.any(Number),
  });
});

test.each([
  ["batching: { max_wait: 0.5ms }", "batching.max_wait", 0.5],
  ["batching: { max_wait: 0 }", "batching.max_wait", 0],
  ["bundle: { max_time: 1.5s }", "bundle.max_time", 1500],
  ["marks: { retention: 90d }", "marks.retention", 90 * 86_400_000],
  ["limits: { max_record_bytes: 900KiB }", "limits.max_record_bytes", 921_600],
  ["limits: { max_record_bytes: 1 MB }", "limits.max_record_bytes", 1_000_000],
  ["limits: { max_record_bytes: 4096 }", "limits.max_record_bytes", 4096],
  ["http: { host: 0.0.0.0, allow_unauthenticated: true }", "http.host", "0.0.0.0"],
  ["http: { host: '::', tokens: [{ token: t, scopes: [read] }] }", "http.host", "::"],
  ['http: { port: "${PORT}" }', "http.port", 9000],
  ['http: { port: "${UNSET:-81}" }', "http.port", 81],
  ['lua: { inline_programs: "${OFF}" }', "lua.inline_programs", false],
  [
    "stores: { a: { storage: { driver: opensearch, endpoints: ['http://127.0.0.1:1'], allow_ingest_pipelines: '${OFF}' } } }",
    "stores.a.storage.allow_ingest_pipelines",
    false,
  ],
  ["programs: a${ODD}z # ${UNSET}", "programs", "a\nhttp: {#$&'z"],
  ["programs: $${PORT}", "programs", "${PORT}"],
  [
    "stores: { a: &a { engines: ['http://127.0.0.1:1'] }, b: { <<: *a } }",
    "stores.b.engines",
    ["http://127.0.0.1:1"],
  ],
])("%s", (yaml, path, value) => {
  expect(parse(yaml, { PORT: "9000", OFF: "false", ODD: "\nhttp: {#$&'" })).toHaveProperty(path, value);
});

test.each([
  ["http: { <<: defaults }", "<< takes only mappings"],
  [`a: &a [1]\nb: [${"*a, ".repeat(200)}]`, "its aliases repeat too much"],
])("YAML that cannot be resolved is explained (%#)", (yaml, cause) => {
  expect(messageOf(yaml)).toBe(`sluice.yaml: not valid YAML: ${cause}.`);
});

describe("a fault is named with its line", () => {
  const store = (text) => `stores:\n  a:\n    ${text}`;
  test.each([
    ["http: {}\nbatchng: {}", 'line 2: unknown key "batchng". Did you mean "batching"?'],
    ["shutdown: { start: 1 }", 'line 1: unknown key "start" in shutdown. The choices are: '],
    [
      store("log: { driver: kafka, brokers: ['k:1'], sasl: { mechanism: oauthbearer, client_id: a } }"),
      "line 3: stores.a.log.sasl.token_url ",
    ],
    ["lua: { max_time: [1s] }", "line 1: lua.max_time must be a duration"],
    ["limits: { max_request_bytes: { toString: 1 } }", "line 1: limits.max_request_bytes must be a size"],
    ["lua: { cache_programs: 99999999999 }", "line 1: lua.cache_programs must be a whole number from 1 to"],
    ["http:\n  port: 1\n  hots: x", 'line 3: unknown key "hots" in http. Did you mean "host"?'],
    [
      store("storage:\n      driver: embedded\n      pth: x"),
      'line 5: unknown key "pth" in stores.a.storage. Did you mean "path"?',
    ],
    [
      "http:\n  tokens:\n    - token: t\n      scope: [read]",
      'line 4: unknown key "scope" in http.tokens[0]. Did you mean "scopes"?',
    ],
    [
      store("storage: { driver: mongo }"),
      "line 3: stores.a.storage.driver must be one of: mongodb, elasticsearch, opensearch, embedded",
    ],
    [store("storage: { driver: mongodb }"), "line 3: stores.a.storage.uri is required"],
    [store("exactly_once: true"), "line 2: stores.a needs `storage`"],
    ["stores:\n  Main: { storage: { driver: embedded } }", "line 2: stores.Main is no name for a Store"],
    ["\nbundle: { max_time: 5 }", "line 2: bundle.max_time must be a duration with a unit"],
    ["bundle: { max_time: 30d }", "at most 24d"],
    ["limits: { max_request_bytes: lots }", "must be a size"],
    ["http: { port: 70000 }", "http.port must be a whole number from 0 to 65535"],
    ["http:\n  host: 0.0.0.0", "line 2: http.host is beyond loopback"],
    ["http: { tokens: [] }", "http.tokens must list at least one"],
    ["memory: { high_watermark: 1MiB, low_watermark: 2MiB }", "must not be above high_watermark"],
    ["\n\nprograms: ${MISSING}", "line 3: the environment variable MISSING is not set"],
    ["http: { port: ${PORT} }", 'write "${NAME}" in quotes'],
    ["http: {}\nhttp: {}", "line 2: not valid YAML at column 1: duplicate key"],
    ["- a", "the configuration must be a mapping"],
  ])("%j", (yaml, message) => expect(messageOf(yaml)).toContain(message));

  test("all at once, in the file's order", () => {
    expect(messageOf("merge: { max_attempts: 0 }\nhttp: { prot: 1 }").split("\n")).toEqual([
      "sluice.yaml, line 1: merge.max_attempts must be a whole number of at least 1.",
      'sluice.yaml, line 2: unknown key "prot" in http. Did you mean "port"?',
    ]);
  });

  test.each([
    store("storage: { driver: mongodb, uri: 'mongo://me:hunter2@127.0.0.1' }"),
    store('storage: { driver: mongodb, uri: "mongodb://me:hunter2@127.0.0.1 }'),
    store("storage: { driver: opensearch, password:hunter2 }"),
    store("storage: { driver: opensearch, password: a,hunter2 }"),
    store("storage: { driver: opensearch, password: *hunter2 }"),
    store("storage: { driver: opensearch, password: !hunter2 }"),
    store("engines: ['http://me:hunter2@127.0.0.1']"),
    'http: { port: "${SECRET}" }',
    "http: { tokens: [{ token: 'hunter2 x', scopes: [hunter2] }] }",
  ])("and no secret: %j", (yaml) => expect(messageOf(yaml)).not.toContain("hunter2"));
});

test.each([
  ["stores: { a: { engines: ['http://127.0.0.1:1'] } }", "engine", [], /stores.a has no `storage`/],
  ["", "gateway", [], /lists no `engines`/],
  ["", "all", ["locla"], /Did you mean "local"/],
  ["stores: { a: { storage: { driver: embedded } } }", "worker", [], /none of its Stores has a `log`/],
  ["stores: { a: &s { storage: { driver: embedded, path: x } }, b: *s }", undefined, [], /both use/],
  ["programs: no-such-folder", undefined, [], /programs: cannot list .*no-such-folder: it does not exist/],
  [
    "http: { tls: { cert_file: no.pem, key_file: no.key } }",
    undefined,
    [],
    /http.tls.cert_file: cannot read/,
  ],
])("a check refuses %j as %s", async (yaml, role, stores, message) => {
  await expect(checkConfig(parse(yaml), role, stores)).rejects.toThrow(message);
});
