// Random views over random histories, against a real MySQL. Each seed also picks the kind of Store, and what befalls the
// processes on the way. For a long search: SQL_CASES=5000 npx vitest run test/sql/property.test.ts. SQL_SEED is the first.

import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { findOnPath } from "../../scripts/servers/install.js";
import { LIKE_EMBEDDED, LIKE_MONGODB, LIKE_SEARCH } from "../fakes/memory-store.js";
import { describeUnless } from "../support/servers.js";
import { caseOf } from "./property/cases.js";
import { canonicalDocuments, canonicalJson, startOracle } from "./property/oracle.js";
import { SqlRig } from "./rig.js";

// A thread for each slice of Lua is most of what a case would cost, and no program here runs away.
vi.mock("../../src/lua/watchdog.js", () => ({ systemWatchdog: () => ({ run: (_, work) => void work() }) }));

const FIRST_SEED = Number(process.env.SQL_SEED ?? 1);
const CASES = Number(process.env.SQL_CASES ?? 20);
/** Rare cases that every run has. Two round a quotient twice. In the third an old process keeps a new view, and dies. */
const KEPT_SEEDS = [184, 464, 1144];

describeUnless(findOnPath("micromamba") ? undefined : "it needs micromamba, to fetch MySQL", "a view", () => {
  let oracle;
  beforeAll(async () => void (oracle = await startOracle()), 600_000);
  afterAll(() => oracle?.stop());

  const seeds = Array.from({ length: CASES }, (_, index) => FIRST_SEED + index);
  it.each([...new Set([...seeds, ...KEPT_SEEDS])])("holds what MySQL answers, with seed %i", async (seed) => {
    const made = caseOf(seed);
    const { dice, sources, views, history } = made;
    const shared = dice.chance(0.25);
    const rig = new SqlRig({ traits: dice.pick([LIKE_MONGODB, LIKE_EMBEDDED, LIKE_SEARCH]), shared, seed });
    const published = dice.pick(views);
    const statements = [
      ...sources,
      ...views.map(({ name, sluice }) => `create materialized view ${name} as ${sluice}`),
      `create sink out as select * from ${published.name} with (topicname = "out", delay = "50ms")`,
    ];
    const whole = statements.join(";\n");
    const isLate = dice.chance(0.5);
    const first = await rig.start(
      isLate ? statements.slice(0, dice.between(2, statements.length - 1)).join(";") : whole,
    );

    const turn = dice.between(0, history.length);
    const feed = async (records) => {
      for (const { topic, key, value } of records) {
        rig.produce(topic, [key, value]);
        if (dice.chance(0.2)) await rig.clock.advance(dice.pick([0, 1, 5, 30]));
      }
    };
    await feed(history.slice(0, turn));
    if (isLate || dice.chance(0.3)) {
      // On a shared Store the first process runs beside the second for a while, with the file that it had.
      const leave = () => (dice.chance(0.5) ? first.kill() : first.stop());
      if (!shared) await leave();
      await rig.start(whole);
      await feed(history.splice(turn, 8));
      if (shared) await rig.clock.advance(dice.pick([0, 500, 7000])).then(leave);
    }
    await feed(history.slice(turn));
    await rig.flush(300_000);

    const expected = await oracle.answer(made);
    const { dialect } = rig.store.traits;
    for (const { name, columns } of views)
      expect(
        canonicalDocuments(columns, [...rig.documents(name).values()], dialect),
        `${name} in\n${whole}\n`,
      ).toEqual(expected[name]);
    expect(canonicalJson(published.columns, Object.values(rig.lastEvents("out")))).toEqual(
      expected[published.name],
    );
    expect(await rig.letters()).toEqual([]);
    rig.processes[0].kill();
  });
});
