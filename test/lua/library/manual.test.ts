import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { LUA_ENGINES } from "../../../src/lua/limits.js";
import { useLua } from "./expressions.js";

const manual = readFileSync(new URL("../../../docs/lua-library.md", import.meta.url), "utf8");
const examples = [...manual.matchAll(/^\| `([^`]*)` +\| `([^`]*)` +\|$/gm)];

describe.each(LUA_ENGINES)("docs/lua-library.md on %s", (engine) => {
  const { text } = useLua(engine);

  it("gives what its tables say", async () => {
    expect(examples).toHaveLength(20);
    for (const [, expression, expected] of examples)
      expect(await text(expression!), expression).toBe(expected);
  });
});
