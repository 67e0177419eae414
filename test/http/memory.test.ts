import { expect, test } from "vitest";
import { metric, postHead, rawClient, serve, stall, statuses, upsert, uriOf, writeBody } from "./harness.js";

const large = (count) =>
  Array.from({ length: count }, (_, n) => upsert(`k${n}`, { padding: "x".repeat(300_000) }));

test("a large request that finds the budget taken gets 429, a small one gets in, and all is given back", async () => {
  const sluice = await serve({ memory: { budget: "8MiB", high_watermark: "4GiB" } });
  const commits = stall(sluice);
  const admitted = sluice.write(large(12));
  await commits.reached;

  const refused = await sluice.write(large(2));
  expect([refused.status, refused.body.detail]).toEqual([
    429,
    expect.stringMatching(/needs \d{7} bytes of memory .*memory\.budget/),
  ]);
  expect(refused.headers["retry-after"]).toBeDefined();
  expect(await sluice.read(uriOf("absent"))).toEqual([{ status: "NOT_FOUND" }]);

  commits.release();
  expect(new Set(statuses(await admitted))).toEqual(new Set(["APPLIED"]));
  expect(await metric(sluice, 'sluice_memory_reserved_bytes{use="requests"}')).toBe(0);
});

test("a request that is pipelined behind a large one does not pass it, and a large answer comes whole", async () => {
  const sluice = await serve();
  const bodies = [large(10), [upsert("k9", { last: true })]].map((each) => JSON.stringify(writeBody(each)));
  const client = rawClient(
    sluice.port,
    bodies.map((body) => postHead("/v1/write", body.length) + body).join(""),
  );
  await expect.poll(() => client.received.match(/HTTP\/1\.1 200/g)?.length, { timeout: 20_000 }).toBe(2);

  const results = await sluice.read(...large(10).map(({ uri }) => uri));
  expect(results.map(({ document }) => document)).toEqual([
    ...large(9).map(({ document }) => document),
    { last: true },
  ]);
}, 30_000);
