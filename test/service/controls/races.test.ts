import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { EMBEDDED, flush, folderWith } from "../../actors/stream-rig.js";
import { ADD, stall } from "../../http/harness.js";
import { runSluice } from "../../support/sluice-process.js";
import { poll, withOrders } from "./rig.js";

const stores = { local: { ...EMBEDDED, log: { driver: "embedded", partitions: 1 } } };

/** Has `act` happen just before the next call of that method of the source's control. */
function before(sluice, method, act) {
  const [source] = sluice.services.stores.get("local").log.sources;
  const original = source[method].bind(source);
  vi.spyOn(source, method).mockImplementationOnce(async (...call) => {
    await act();
    return original(...call);
  });
}

test("a seek to the end repeats no record that was applied before its pause took hold", async () => {
  const sluice = await withOrders({ stores });
  await sluice.order("a", 1);
  await sluice.caughtUp();
  before(sluice, "pause", async () => {
    await sluice.order("a", 2);
    await sluice.caughtUp();
  });
  const { body } = await sluice.control("seek", { to: "latest", again: true, confirm: true });
  await sluice.order("a", 4);
  await sluice.caughtUp();
  expect([await sluice.total("a"), body.partitions[0].repeats]).toEqual([7, 0]);
});

test("a plan that repeats nothing yet warns that a source which runs on would apply records twice", async () => {
  const sluice = await withOrders({ stores });
  await sluice.order("a", 1);
  await sluice.caughtUp();
  const words = ["source", "seek", "orders", "--to", "latest", "--again", "--url", sluice.url];
  expect((await runSluice(words, { input: "n" })).stdout).toMatch(/repeats 0\. Unless the source is paused/);
});

test.each([
  ["seek", { to: "earliest", again: true, confirm: true }],
  ["rebuild", {}],
])("a %s that a resume cuts short leaves no order for a later day", async (control, order) => {
  const sluice = await withOrders({ stores });
  await sluice.order("a", 1);
  await sluice.caughtUp();
  await sluice.send("DELETE", "/v1/documents/local/totals/s:a");
  await sluice.control("pause");
  before(sluice, "untilResting", async () => {
    await sluice.control("resume");
    await poll(async () => (await sluice.get("/v1/actors/partitions")).body.partitions).toContainEqual(
      expect.objectContaining({ source: "orders", state: "running" }),
    );
  });
  expect((await sluice.control(control, order)).status).toBe(409);
  await sluice.order("a", 2);
  await sluice.caughtUp();
  await sluice.control("pause");
  await sluice.control("resume");
  await sluice.caughtUp();
  expect(await sluice.total("a")).toBe(2);
});

test("a rebuild is refused while a replay of one of its records is on its way", async () => {
  const programs = folderWith({ "add.lua": "return function() error('not yet') end" });
  const sluice = await withOrders({ stores, programs });
  await sluice.order("a", 1);
  await sluice.caughtUp();
  writeFileSync(join(programs, "add.lua"), ADD);
  await sluice.post("/v1/reload");
  const { reached, release } = stall(sluice);
  await sluice.post("/v1/dead-letters/local/replay", { all: true });
  await reached;
  const { status, body } = await sluice.control("rebuild");
  release();
  await Promise.all([flush(sluice), sluice.caughtUp()]);
  expect([await sluice.total("a"), status, body.detail]).toEqual([
    1,
    409,
    expect.stringContaining("is being replayed"),
  ]);
});
