import { describe, expect, it } from "vitest";
import { fromCallback, fromPromise, setup } from "xstate";
import { bugTally, chore, Supervised, untaken } from "../../../src/actors/supervision/supervised.js";
import { sleep } from "../../../src/model/environment.js";
import { SeededRandom } from "../../fakes/seeded-random.js";
import { VirtualClock } from "../../../src/testing/virtual-clock.js";
import { takeBugs, testLogger } from "../../support/environment.js";

const bug = () => {
  throw new Error("planted");
};

const chart = setup({
  actors: { held: fromCallback(({ input }) => input.hold()), rejects: fromPromise(async () => bug()) },
}).createMachine({
  context: ({ input }) => input,
  invoke: { src: "held", input: ({ context }) => context },
  initial: "young",
  on: { throw: { actions: bug }, reject: ".rejecting", stop: ".done", "*": untaken },
  states: {
    young: { after: { 60_000: "old" } },
    old: {},
    rejecting: { invoke: { src: "rejects" } },
    done: { type: "final" },
  },
});

function started(kind = "test") {
  const clock = new VirtualClock();
  const environment = { clock, random: new SeededRandom(1), logger: testLogger() };
  const rig = { clock, environment, lives: [], held: 0 };
  const hold = () => (rig.held++, () => rig.held--);
  const actor = new Supervised(chart, { kind, fields: { n: 7 }, environment }, (life) => {
    rig.lives.push(life);
    return { hold };
  });
  actor.start();
  return Object.assign(rig, { actor });
}

describe("a supervised actor", () => {
  it("has its delays on the environment's clock", async () => {
    const { actor, clock } = started();
    await clock.advance(59_999);
    expect(actor.state).toBe("young");
    await clock.advance(1);
    expect(actor.state).toBe("old");
  });

  it.each([
    ["an action that throws", ({ actor }) => actor.send({ type: "throw" }), "planted"],
    ["an invoked promise that rejects", ({ actor }) => actor.send({ type: "reject" }), "planted"],
    ["an event that no state takes", ({ actor }) => actor.send({ type: "odd" }), '"odd"'],
    ["a timer that throws", ({ lives }) => lives[0].clock.after(0, bug), "planted"],
    ["a deferred call that throws", ({ lives }) => lives[0].clock.defer(bug), "planted"],
    ["a callback that throws", ({ lives }) => lives[0].guard(bug)(), "planted"],
  ])("lets go of what it holds, and restarts, after %s", async (_, plant, text) => {
    const rig = started();
    plant(rig);
    await rig.clock.advance(1);
    expect([rig.actor.state, rig.actor.bug.code, rig.held, rig.lives[0].signal.aborted]).toEqual([
      "restarting",
      "INTERNAL",
      0,
      true,
    ]);
    expect(takeBugs()).toMatchObject([
      { fields: { actor: "test", n: 7, err: { message: expect.stringContaining(text) } } },
    ]);
    await rig.clock.advance(1000);
    expect([rig.actor.state, rig.actor.bug, rig.held]).toEqual(["young", undefined, 1]);
  });

  it.each([
    [30_000, "failed", { bugs: 5, failed: 1 }],
    [400_000, "old", { bugs: 5, failed: 0 }],
  ])("with five bugs %i ms apart ends up %s", async (apartMs, state, tally) => {
    const { actor, clock } = started(state);
    for (let bugs = 0; bugs < 5; bugs++) {
      actor.send({ type: "throw" });
      await clock.advance(apartMs);
    }
    expect([actor.state, bugTally.get(state), takeBugs().length]).toEqual([state, tally, 5]);
    await actor.stop({ type: "stop" });
    expect(bugTally.get(state).failed).toBe(0);
  });

  it("does not restart once it is stopped", async () => {
    const { actor, clock, lives } = started();
    actor.send({ type: "throw" });
    await actor.stop({ type: "stop" });
    await clock.advance(60_000);
    expect([lives.length, takeBugs().length]).toEqual([1, 1]);
  });

  it("is not ended by a bug of an earlier life", async () => {
    const { actor, clock, lives } = started();
    lives[0].clock.after(5000, bug);
    actor.send({ type: "throw" });
    await clock.advance(5000);
    expect([actor.state, lives.length, takeBugs().length]).toEqual(["young", 2, 2]);
  });
});

it("restarts a chore that throws, and waits for it to end on a stop", async () => {
  const { clock, environment } = started();
  const steps = [];
  const work = chore({ kind: "test", fields: {}, environment }, async (signal) => {
    if (steps.push("began") === 1) bug();
    await sleep(clock, 3600_000, signal);
    await sleep(clock, 10);
    steps.push("ended");
  });
  work.start();
  await clock.advance(1000);
  await clock.settle(work.stop());
  expect([steps, takeBugs().length]).toEqual([["began", "began", "ended"], 1]);
});
