import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { LUA_ENGINES } from "../../src/lua/limits.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { KEY, openLua, parse, rulesOf, stepOf } from "./harness.js";

const manual = readFileSync(new URL("../../docs/lua.md", import.meta.url), "utf8");
const cell = (row: string) => new RegExp(`^\\| ${row} +\\| \`(.*)\``, "m").exec(manual)![1]!;

describe.each(LUA_ENGINES)("docs/lua.md on %s", async (engine) => {
  const { lua, run } = await openLua(engine);

  test("the example gives its result", async () => {
    const program = { name: "example", source: /```lua\n(.*?)```/s.exec(manual)![1]! };
    const steps = [{ ...stepOf("", cell("`incoming`")), program }];
    const { document } = await lua.merge({
      key: KEY,
      rules: rulesOf("json"),
      current: parse(cell("`current`")),
      steps,
    });
    expect(documentToJson(document!, "json")).toBe(cell("result"));
  });

  test("the engines differ as listed", async () => {
    const rows = [...manual.matchAll(/^\| `([^`]*)` +\| `([^`]*)` +\| `([^`]*)` +\|$/gm)];
    expect(rows).toHaveLength(7);
    for (const [, expression, wasm, fengari] of rows) {
      expect(await run(`return {r = tostring(${expression})}`)).toBe(
        JSON.stringify({ r: { wasm, fengari }[engine] }),
      );
    }
  });
});
