import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { addToSketch, countSketch, EMPTY_SKETCH, mergeSketches } from "../../../src/lua/library/sketch.js";
import { LUA_ENGINES } from "../../../src/lua/limits.js";
import { useLua } from "./expressions.js";

const HEX = "65f1c0de65f1c0de65f1c0de";

function sketchOf(from: number, to: number, start: Buffer = EMPTY_SKETCH) {
  let sketch = start;
  for (let value = from; value < to; value++) sketch = addToSketch(sketch, `user ${value}`);
  return sketch;
}

describe.each(LUA_ENGINES)("sluice.distinct on %s", (engine) => {
  const { run, text } = useLua(engine);

  it.each([
    [``, 0],
    [`"a", "b", "a", ""`, 3],
    [`1, 1.0, sluice.decimal("1.00"), "1"`, 2],
    [`10, 10.0, 100, 0, -0.0, 0.5, sluice.decimal("0.50")`, 4],
    [`true, false, "true"`, 3],
    [`sluice.objectid("${HEX}"), "${HEX}"`, 1],
  ])("counts {%s} as %d", async (items, n) => {
    const body = `local s for _, item in ipairs{${items}} do s = sluice.distinct.add(s, item) end`;
    expect(await run(`${body} return { n = sluice.distinct.count(s) }`)).toBe(JSON.stringify({ n }));
  });

  it("goes on from a stored sketch, and merges two", async () => {
    const fill = (from: number) =>
      `local s for n = ${from}, ${from} + 2999 do s = sluice.distinct.add(s, n) end return { s = s }`;
    const [current, incoming] = [await run(fill(0)), await run(fill(2000))];
    const merged = `sluice.distinct.merge(sluice.distinct.add(c.s, -1), i.s)`;
    const count = Number(await text(`sluice.distinct.count(${merged})`, { current, incoming }));
    expect(Math.abs(count / 5001 - 1)).toBeLessThan(0.02);
  });

  it.each([
    [`add("text", 1)`, "sluice.distinct.add: the text is no sketch"],
    [`count("hll1s:not hex!!")`, "sluice.distinct.count: the text is no sketch"],
    [`merge(5, nil)`, "the sketch must be nil or what sluice.distinct gave, got 5"],
    [`add(nil, nil)`, "the value must be a string, number, boolean, decimal or id, got nil"],
    [`add(nil, {})`, "got a table"],
  ])("refuses %s", async (call, cause) => {
    expect(await text(`sluice.distinct.${call}`)).toContain(cause);
  });

  // The digits begin the SHA-256 of "sa", as sha256sum gives it. Stored sketches rely on them.
  it("keeps its stored form", async () => {
    expect(await text(`sluice.distinct.add(nil, "a")`)).toBe("hll1s:4cf6829aa");
  });
});

describe("a sketch", () => {
  it("is exact up to 2,048 values, and within 2% from there", () => {
    let [sketch, added]: [Buffer, number] = [EMPTY_SKETCH, 0];
    for (let size = 1; size <= 300_000; size = size < 2048 ? size * 2 : Math.ceil(size * 1.3)) {
      [sketch, added] = [sketchOf(added, size, sketch), size];
      expect(Math.abs(countSketch(sketch) / size - 1)).toBeLessThanOrEqual(size <= 2048 ? 0 : 0.02);
    }
  });

  it("merges into the text that adding every value gives", () => {
    const sizes = fc.oneof(fc.nat(20), fc.integer({ min: 1000, max: 3000 }));
    fc.assert(
      fc.property(sizes, sizes, sizes, (only, shared, other) => {
        const [a, b] = [sketchOf(0, only + shared), sketchOf(only, only + shared + other)];
        const all = sketchOf(0, only, b);
        expect([mergeSketches(a, b).equals(all), mergeSketches(b, a).equals(all)]).toEqual([true, true]);
      }),
      { numRuns: 12 },
    );
  });
});
