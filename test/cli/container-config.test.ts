import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseConfig } from "../../src/config/load.js";

test.each(["embedded", "mongodb-kafka"])(
  "the containers' %s.yaml is valid, and only with a token",
  (name) => {
    const text = readFileSync(new URL(`../../examples/docker/${name}.yaml`, import.meta.url), "utf8");
    expect(() => parseConfig(text, name, { variables: { SLUICE_TOKEN: "token" } })).not.toThrow();
    expect(() => parseConfig(text, name, { variables: {} })).toThrow("SLUICE_TOKEN");
  },
);
