import { expect, test } from "vitest";
import { mentionsIn } from "../../src/lua/mentions.js";

const path = "sink://main/shop/sales";

test.each([
  [
    `out.send{ uri = sluice.uri("${path}", k), program = "add", document = { n = 1 } }`,
    [{ path, program: "add" }],
  ],
  [`ctx.send{ program = 'add', document = {}, uri = '${path}/s:' .. k }`, [{ path, program: "add" }]],
  [`ctx.send{ uri = "${path}/i:7" } ctx.send{ uri = t.to, program = "add" }`, [{ path }, { program: "add" }]],
  [`ctx.send{ uri = to, program = "add", on_failure = "undo" }`, [{ program: "undo" }, { program: "add" }]],
  [`local sales = "${path}"`, [{ path }]],
  [`-- "${path}"\n--[[ { program = "add" } ]] local s = "{ program = 'add' }"`, []],
  [`} } { program = "unclosed`, []],
])("%s sends to %j", (source, sends) => {
  expect(mentionsIn(source).sends).toEqual(sends);
});

test("an output is mentioned only where it is emitted on", () => {
  expect(mentionsIn(`ctx.emit("sold", { key = "other" })`).outputs).toEqual(["sold"]);
});
