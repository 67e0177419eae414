import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { z } from "zod";
import { parseConfig } from "../../src/config/load.js";
import { configSchema } from "../../src/config/schema.js";
import { ROUTES } from "../../src/http/routes.js";
import { serve } from "../http/harness.js";
import { runSluice } from "../support/sluice-process.js";

// Holds the manual to the product.

const fileAt = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const blocksOf = (page) =>
  [...page.matchAll(/^```(\w+)\n([^]*?)^```$/gm)].map(([, language, text]) => ({ language, text }));
const codeIn = (cell) => [...cell.matchAll(/`([^`]+)`/g)].map(([, code]) => code);

/** The cells of every row in the tables that start with that heading. */
function rowsOf(page, heading) {
  const tables = page.split("\n\n").filter((block) => new RegExp(`^\\| ${heading} +\\|`).test(block));
  const lines = tables.flatMap((table) => table.trim().split("\n").slice(2));
  return lines.map((line) =>
    line
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );
}

/** Every setting under a schema, as [key, its schema]. */
function settingsOf(schema, key = "") {
  const { innerType, options, element, valueType, shape, in: input, out: output } = schema.def;
  const own = (children) => {
    const inner = children.filter(([name]) => name !== key && name !== `${key}[]`);
    return inner.length > 0 ? inner : [[key, schema]];
  };
  if (shape)
    return Object.entries(shape).flatMap(([name, child]) => settingsOf(child, key ? `${key}.${name}` : name));
  if (valueType) return settingsOf(valueType, `${key}.NAME`);
  if (element) return own(settingsOf(element, `${key}[]`));
  return own(
    (options ?? [innerType, input, output]).flatMap((child) =>
      child instanceof z.ZodType ? settingsOf(child, key) : [],
    ),
  );
}

test("configuration.md has every setting, with its default", () => {
  const documented = new Map();
  for (const [keys, fallback] of rowsOf(fileAt("docs/configuration.md"), "Key")) {
    const [first, ...siblings] = codeIn(keys);
    for (const key of [first, ...siblings.map((name) => first.replace(/\.\w+$/, name))])
      documented.set(key, codeIn(fallback)[0]);
  }
  const settings = settingsOf(configSchema);
  expect([...documented.keys()].sort()).toEqual([...new Set(settings.map(([key]) => key))].sort());
  for (const [key, schema] of settings) {
    const stated = documented.get(key);
    expect([key, stated && schema.parse(parse(stated))]).toEqual([key, schema.safeParse(undefined).data]);
  }
});

test.each(["configuration", "operations"])("the configurations in %s.md are valid", (name) => {
  const examples = blocksOf(fileAt(`docs/${name}.md`)).filter(({ language }) => language === "yaml");
  const variables = { MONGODB_URI: "mongodb://127.0.0.1", SLUICE_TOKEN: "token" };
  expect(examples).not.toEqual([]);
  for (const { text } of examples) expect(() => parseConfig(text, name, { variables })).not.toThrow();
});

test.each(["bank-example", "embedded", "feeds", "kafka", "mongodb", "search", "sources"])(
  "the parts of a configuration in %s.md are valid",
  (name) => {
    const variables = { KAFKA_PASSWORD: "secret", SEARCH_PASSWORD: "secret" };
    const storage = { driver: "mongodb", uri: "mongodb://127.0.0.1" };
    const examples = blocksOf(fileAt(`docs/${name}.md`))
      .filter(({ language, text }) => language === "yaml" && /^(stores|sources|feeds|log):/.test(text))
      .map(({ text }) => parse(text));
    expect(examples).not.toEqual([]);
    for (const { log = { driver: "kafka", brokers: ["127.0.0.1:9092"] }, ...sections } of examples) {
      const stores = {
        primary: { storage, log },
        search: { storage: { driver: "opensearch", endpoints: ["http://127.0.0.1:9200"] } },
      };
      expect(() => parseConfig(stringify({ stores, ...sections }), name, { variables })).not.toThrow();
    }
  },
);

test("api.md has every route, with its scope", () => {
  const documented = rowsOf(fileAt("docs/api.md"), "Route").map(
    ([route, scope]) => `${codeIn(route)[0]} ${scope}`,
  );
  const served = ROUTES.map(
    ({ method, path, scope }) =>
      `${method} ${path.replace(/:(\w+)/g, "{$1}").replace("*", "{path}")} ${scope}`,
  );
  expect(documented.sort()).toEqual(served.sort());
});

test("the commands in api.md give the answers that it shows", async () => {
  const { url } = await serve();
  const blocks = blocksOf(fileAt("docs/api.md"));
  expect(blocks.map(({ language }) => language).join(" ")).toMatch(/^(sh json ?)+$/);
  for (let at = 0; at < blocks.length; at += 2) {
    const command = blocks[at].text.replace("http://127.0.0.1:8080", url);
    const { stdout } = await promisify(execFile)("sh", ["-c", command], { env: { PATH: process.env.PATH } });
    expect(JSON.parse(stdout)).toMatchObject(JSON.parse(blocks[at + 1].text));
  }
});

test("cli.md has every command", async () => {
  const offered = [
    ...(await runSluice(["--help"])).stdout.split("Commands:")[1].matchAll(/^ {2}(\w+)/gm),
  ].map(([, name]) => name);
  const documented = rowsOf(fileAt("docs/cli.md"), "Command").map(
    ([command]) => codeIn(command)[0].split(" ")[1],
  );
  expect(new Set([...documented, "help"])).toEqual(new Set(offered));
});

test("operations.md has every metric, and the alerts use no other", async () => {
  const all = await serve();
  const gateway = await serve({ stores: { local: { engines: [all.url] } } }, { role: "gateway" });
  const metrics = [all, gateway].flatMap(({ services }) => services.metrics.registry.getMetricsAsArray());
  const page = fileAt("docs/operations.md");
  const documented = rowsOf(page, "Metric").map(
    ([name, type, labels]) => `${codeIn(name)[0]} ${type} ${labels}`,
  );
  expect(new Set(documented)).toEqual(
    new Set(metrics.map(({ name, type, labelNames }) => `${name} ${type} ${labelNames.join(", ")}`)),
  );

  const names = metrics.flatMap(({ name, type }) =>
    type === "histogram" ? [`${name}_count`, `${name}_sum`, `${name}_bucket`] : name,
  );
  const { rules } = parse(fileAt("examples/alerts.yaml")).groups[0];
  expect(names).toEqual(expect.arrayContaining(rules.flatMap(({ expr }) => expr.match(/sluice_\w+/g) ?? [])));
  for (const runbook of rules.flatMap(({ annotations }) => annotations.runbook ?? []))
    expect(page).toContain(`### ${runbook}\n`);
});
