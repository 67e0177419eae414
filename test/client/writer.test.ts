import { expect, test, vi } from "vitest";
import { unavailable } from "../../src/model/failure.js";
import { append, LOGGED, rejection, served } from "./served.js";

const range = (count: number) => Array.from({ length: count }, (_, index) => index);
const NO_TIMER = { lingerMs: 1e9 };

async function start(options = {}) {
  const all = await served(options, LOGGED);
  const { client, items, requests } = all;
  return {
    ...all,
    step: (n: number, more = {}) =>
      items.prepare({ action: "merge", key: "log", document: { n, ...more }, program: append }),
    seen: async () => (await client.flush("local"), (await items.read("log"))?.seen),
    batches: () => requests.filter((path) => path.includes("/records")).length,
  };
}

test("a publish goes after what is buffered, and its offsets span its batches", async () => {
  const { client, step, seen, batches } = await start();
  const writer = await client.openWriter("local", "job/7", { ...NO_TIMER, batchOperations: 3 });
  expect(await writer.publish([])).toEqual({ offsets: [], duplicate: false });
  await writer.buffer(step(0));
  const published = writer.publish(range(7).map((n) => step(n + 1)));
  await writer.buffer(step(8));
  expect((await published).offsets).toEqual([
    { partition: expect.any(Number), firstOffset: 1, lastOffset: 7 },
  ]);
  await writer.close();
  expect(batches()).toBe(5);
  expect(await seen()).toEqual(range(9));
  await expect(writer.publish([step(9)])).rejects.toThrow("closed");
});

test("the timer sends a buffer that is not full", async () => {
  const { client, step, seen } = await start();
  const writer = await client.openWriter("local", "job", { lingerMs: 5 });
  await writer.buffer(step(0));
  await expect.poll(seen).toEqual([0]);
});

test("buffering waits while the Log is behind", async () => {
  const { client, proxy, step, seen } = await start();
  const writer = await client.openWriter("local", "job", { ...NO_TIMER, batchOperations: 2 });
  const hold = proxy.holdReply("/records");
  let buffered = 0;
  const producer = (async () => {
    for (; buffered < 20; buffered++) await writer.buffer(step(buffered));
  })();
  await hold.reached;
  expect(buffered).toBe(3);
  hold.release();
  await producer;
  await writer.flush();
  expect(await seen()).toEqual(range(20));
});

test("a lost answer is resent, and takes effect once", async () => {
  const { client, proxy, step, seen, batches } = await start();
  const writer = await client.openWriter("local", "job");
  void proxy.cutReply("/records");
  expect((await writer.publish([step(0), step(1)])).offsets).toMatchObject([
    { firstOffset: 0, lastOffset: 1 },
  ]);
  expect(batches()).toBe(2);
  expect(await seen()).toEqual([0, 1]);
});

test("after a failure nothing is sent until reopen, which loses and doubles nothing", async () => {
  const { client, proxy, step, seen } = await start({ retry: { attempts: 1 } });
  const writer = await client.openWriter("local", "job", { ...NO_TIMER, batchOperations: 2 });
  void proxy.cutReply("/records");
  const published = rejection(writer.publish(range(3).map((n) => step(n))));
  await writer.buffer(step(3));
  expect(await published).toMatchObject({ outcomeUnknown: true });
  await expect(writer.buffer(step(99))).rejects.toThrow("reopen");
  await expect(writer.flush()).rejects.toThrow("reopen");
  expect(await seen()).toEqual([0, 1]);
  await writer.reopen();
  await writer.publish([step(4)]);
  expect(await seen()).toEqual(range(5));
});

test("a fenced writer's buffer never lands", async () => {
  const { client, step, seen } = await start();
  const old = await client.openWriter("local", "job", NO_TIMER);
  await old.buffer(step(99));
  const writer = await client.openWriter("local", "job");
  await writer.publish([step(0)]);
  expect(await rejection(old.flush())).toMatchObject({ code: "CONFLICT", problem: { reason: "fenced" } });
  await expect(old.reopen()).rejects.toThrow("another producer");
  expect(await seen()).toEqual([0]);
});

test("a replay from the first batch doubles nothing", async () => {
  const { client, step, seen } = await start();
  for (const reach of [4, 7]) {
    const writer = await client.openWriter("local", "job", { start: "replay", batchOperations: 2 });
    expect((await writer.publish([step(0), step(1)])).duplicate).toBe(reach === 7);
    for (let n = 2; n < reach; n++) await writer.buffer(step(n));
    await writer.flush();
  }
  await (await client.openWriter("local", "job")).publish([step(7)]);
  expect(await seen()).toEqual(range(8));
});

test.each([1, 12])("a replay meets the refusals of its first run again, %i batches later", async (later) => {
  const { client, step, seen } = await start();
  const oversize = step(99, { pad: "x".repeat(1_000_000) });
  for (const reach of [later, later + 1]) {
    const onRefused = vi.fn();
    const writer = await client.openWriter("local", "job", {
      start: "replay",
      batchOperations: 2,
      onRefused,
    });
    expect(await rejection(writer.publish([oversize]))).toMatchObject({ status: 413 });
    await writer.buffer(oversize);
    for (const n of range(1 + 2 * reach)) await writer.buffer(step(n));
    await writer.close();
    expect(onRefused).toHaveBeenCalledOnce();
  }
  expect(await seen()).toEqual(range(3 + 2 * later));
});

test("a batch whose reservation was stored without an answer is kept, and reopen finishes it first", async () => {
  const { client, sluice, step, seen } = await start({ retry: { attempts: 1 } });
  const writer = await client.openWriter("local", "job", NO_TIMER);
  const { rows } = sluice.services.stores.get("local").actor.store;
  const write = rows.write.bind(rows);
  const spy = vi.spyOn(rows, "write").mockImplementation(async (table, writes) => {
    const outcomes = await write(table, writes);
    return table === "writers" ? [{ kind: "unknown", failure: unavailable("no reply") }] : outcomes;
  });
  const published = rejection(writer.publish([step(0)]));
  await writer.buffer(step(1));
  const error = await published;
  spy.mockRestore();
  await writer.reopen();
  expect([error.outcomeUnknown, await seen()]).toEqual([true, [0, 1]]);
});

test("a publish that is fenced after its records are in the Log says that they may be", async () => {
  const { client, sluice, step, seen } = await start();
  const old = await client.openWriter("local", "job");
  const { log } = sluice.services.stores.get("local").log.topics;
  const append = log.append.bind(log);
  vi.spyOn(log, "append").mockImplementationOnce(async (...args) => {
    await client.openWriter("local", "job");
    return append(...args);
  });
  expect(await rejection(old.publish([step(0)]))).toMatchObject({
    outcomeUnknown: true,
    problem: { reason: "fenced" },
  });
  expect(await seen()).toEqual([0]);
});

test("an oversize record is refused, its buffered neighbours land, and the writer goes on", async () => {
  const { client, step, seen } = await start();
  const oversize = step(99, { pad: "x".repeat(1_000_000) });
  const writer = await client.openWriter("local", "job", { ...NO_TIMER, batchOperations: 3 });
  expect(await rejection(writer.publish([step(99), oversize]))).toMatchObject({
    status: 413,
    problem: { index: 1 },
  });
  expect(await rejection(writer.publish([step(0), step(1), step(2), oversize]))).toMatchObject({
    problem: { index: 3, published: 3 },
  });
  for (const operation of [step(3), oversize, step(4)]) await writer.buffer(operation);
  await expect(writer.flush()).rejects.toThrow("1 could not be logged");
  const onRefused = vi.fn();
  const next = await client.openWriter("local", "job", { onRefused });
  for (const operation of [oversize, step(5)]) await next.buffer(operation);
  await next.close();
  expect(onRefused).toHaveBeenCalledExactlyOnceWith(
    oversize,
    expect.objectContaining({ code: "RESOURCE_EXHAUSTED" }),
  );
  expect(await seen()).toEqual(range(6));
});
