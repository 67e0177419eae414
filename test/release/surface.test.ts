import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { beforeAll, describe, expect, it } from "vitest";
import { FIXTURES, readJson } from "../../scripts/release/fixture-files.js";
import { clientExports } from "../../scripts/release/surface/client-exports.js";
import { commandLine } from "../../scripts/release/surface/command-line.js";
import { configKeys } from "../../scripts/release/surface/schema-fields.js";
import { servedSurface } from "../../scripts/release/surface/served.js";
import { configSchema } from "../../src/config/schema.js";

// A failure here means that a program written against a release would break. Put back what is missing: the lists are
// what the release itself answered, and are never edited.

const current: Record<string, string[]> = {};

beforeAll(async () => {
  const [served, commands] = await Promise.all([servedSurface(), commandLine()]);
  const client = clientExports(fileURLToPath(new URL("../..", import.meta.url)));
  Object.assign(current, served, { commands, client, config: configKeys(configSchema) });
});

describe.each(readdirSync(FIXTURES))("the public surface of release %s", (release) => {
  const surface = () => readJson<Record<string, string[]>>(join(FIXTURES, release), "surface.json");

  it.each(["routes", "commands", "config", "metrics", "client", "lua"])(
    "keeps all of its %s",
    async (list) => {
      const released = (await surface())[list];
      expect(released).not.toEqual([]);
      expect(released.filter((line) => !current[list].includes(line))).toEqual([]);
    },
  );

  it("demands no field that a request to the release could leave out", async () => {
    const { routes, required } = await surface();
    const ownerOf = (field: string) => field.replace(/(\.| \?)\w+$/, "");
    const demanded = current.required.filter((field) => routes.includes(ownerOf(field)));
    expect(demanded.filter((field) => !required.includes(field))).toEqual([]);
  });
});
