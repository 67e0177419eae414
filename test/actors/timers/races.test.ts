import { expect, it } from "vitest";
import { EffectRig, running } from "../effect-rig.js";
import { blockCollection } from "../log-rig.js";
import { OUTAGE, remove } from "../rig.js";

const programs = {
  ring: `ctx.emit("out", { value = ctx.key }) return sluice.KEEP`,
  report: `ctx.send{ uri = "sink://db/shop/blocked/s:h", program = "add", document = { n = 1 } } return sluice.KEEP`,
  click: `ctx.set_timer("t", ctx.time + 100, "ring") return {}`,
};
const setting = (key, inMs, name) =>
  running(key, `ctx.set_timer("t", ctx.time + ${inMs}, "${name}") return sluice.KEEP`);

async function started(options = {}) {
  const rig = new EffectRig({ programs, ...options });
  return { rig, worker: await rig.worker() };
}

/** Has a process's listings of those rows wait until the returned function is called. */
function holdListings({ node }, prefix) {
  const { rows } = node.actor.store;
  const list = rows.list;
  let release;
  const released = new Promise((resolve) => (release = resolve));
  rows.list = async (table, asked, ...rest) => {
    if (asked.startsWith(prefix)) await released;
    return list(table, asked, ...rest);
  };
  return release;
}

it("another sweep fires a timer between a deep flush's wait and its look", async () => {
  const { rig, worker } = await started();
  const engine = await rig.engine();
  const [letKeeper, letFlush] = [holdListings(worker, "wakes/"), holdListings(engine, "wakes/")];
  const unblock = blockCollection(worker, OUTAGE);
  await worker.node.write([setting("a", 0, "report")]);
  await rig.clock.advance(2000);
  rig.clock.after(1000, letKeeper);
  rig.clock.after(3000, letFlush);
  expect(await rig.flush(engine, 6000)).toBe("the Log of Store db");
  unblock();
  expect([await rig.flush(engine), rig.stored("blocked/h")]).toEqual([true, { n: 1 }]);
});

it("timers that keep being set in the past do not hold later ones up", async () => {
  const { rig, worker } = await started();
  await worker.node.write([setting("later", 1000, "ring")]);
  const late = (n) => {
    void worker.node.send([running(`w${n}`, `ctx.set_timer("t", 5, "report") return {}`)]);
    rig.clock.after(80, () => late(n + 1));
  };
  late(0);
  expect(await rig.clock.runUntil(() => rig.events.includes("later"), 20_000)).toBe(true);
});

it("a deep flush does not follow a source that goes on", async () => {
  const rig = new EffectRig({ programs });
  const worker = await rig.sourceWorker("click");
  const click = (n) => {
    rig.click([[`k${n}`, Date.UTC(2029, 0, 1) + 1000 * n]]);
    rig.clock.after(50, () => click(n + 1));
  };
  click(0);
  await rig.clock.advance(2000);
  expect([await rig.flush(worker, 8000), rig.events.includes("k39")]).toEqual([true, true]);
});

it.each([
  ["a Delete", remove("a")],
  ["a Merge", running("a", `ctx.clear_timer("t") return sluice.KEEP`)],
])("%s clears an absent document's timer in a process that has not yet read the layout", async (_, clear) => {
  const { rig, worker } = await started();
  await worker.node.write([setting("a", 5000, "ring")]);
  const engine = await rig.engine({
    before: (node) =>
      node.on(
        (call) => call.kind === "getRows" && call.keys.includes("layout"),
        ({ refused }) => refused(OUTAGE),
        Infinity,
      ),
  });
  await engine.node.write([clear]);
  await rig.clock.advance(8000);
  expect(rig.events).toEqual([]);
});
