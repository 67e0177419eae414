import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { MUTATIONS } from "../../../scripts/sim/mutations.js";
import { simulate } from "../../../scripts/sim/simulate.js";
import { instantLua } from "../../fakes/instant-lua.js";

const QUICK = Boolean(process.env.SLUICE_TEST_QUICK);
const lua = await instantLua();
const seeds = (count) => Array.from({ length: count }, (_, index) => index + 1);

test(
  "a fixed set of seeds holds every guarantee, and reaches the rare paths",
  { timeout: 300_000 },
  async () => {
    const reached = new Set();
    for (const seed of seeds(QUICK ? 10 : 100)) {
      const { violations, paths } = await simulate({ seed, lua, marks: true });
      expect(violations, `npm run sim -- --seed ${seed} --runs 1 --trace`).toEqual([]);
      for (const path of paths.keys()) reached.add(path);
    }
    if (QUICK) return; // too few seeds to reach them all
    expect([...reached]).toEqual(
      expect.arrayContaining([
        "ghost",
        "verification",
        "stale epoch",
        "fenced record",
        "repeated dead letter",
      ]),
    );
  },
);

test("a seed replays exactly", async () => {
  const digest = async (seed) => (await simulate({ seed, lua, marks: true })).digest;
  expect(await digest(7)).toBe(await digest(7));
  expect(await digest(7)).not.toBe(await digest(8));
});

test("with marks off it finds a doubled update", async () => {
  const found = [];
  for (const seed of seeds(10)) found.push(...(await simulate({ seed, lua, marks: false })).violations);
  expect(found).toContainEqual(expect.stringContaining("doubled update"));
});

test.each(MUTATIONS)("the mutation $name still finds its place in the source", ({ file, find }) => {
  expect(readFileSync(file, "utf8").split(find)).toHaveLength(2);
});
