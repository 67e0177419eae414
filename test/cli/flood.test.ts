import { readFileSync } from "node:fs";
import { get } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { add, clientOf, postHead, rawClient, uriOf, writeBody } from "../http/harness.js";
import { startSluice } from "../support/sluice-process.js";

const MIB = 2 ** 20;
const CALLERS = 200;
const OPERATIONS = 100;

/** On a connection of its own, as a load balancer asks. */
const probe = (url) =>
  new Promise((resolve, reject) =>
    get(url, { agent: false }, (answer) => resolve(answer.resume().statusCode)).on("error", reject),
  );

test.runIf(process.platform === "linux")(
  "ten times what its queue holds, and stalled clients, leave it healthy and within 512 MiB",
  async () => {
    const sluice = await startSluice({
      config: { limits: { max_queued_operations: (CALLERS * OPERATIONS) / 10 } },
    });
    onTestFinished(() => sluice.stop());
    const client = clientOf(sluice.url);
    let peakBytes = 0;
    const sampler = setInterval(() => {
      const [, kibibytes] = /RssAnon:\s+(\d+)/.exec(readFileSync(`/proc/${sluice.pid}/status`, "utf8"));
      peakBytes = Math.max(peakBytes, kibibytes * 1024);
    }, 20);
    onTestFinished(() => clearInterval(sampler));

    // Together they send 640 MiB, and none ever finishes.
    const part = Buffer.alloc(16 * MIB, " ");
    const stalled = Array.from({ length: 40 }, () => rawClient(sluice.port, postHead("/v1/write", 32 * MIB)));
    const sent = stalled.map(({ socket }) => new Promise((resolve) => socket.write(part, resolve)));

    const keys = Array.from({ length: OPERATIONS }, (_, index) => `k${index}`);
    const body = JSON.stringify(writeBody(keys.map((key) => add(key))));
    const answers = { applied: 0, refused: 0 };
    const callers = Array.from({ length: CALLERS }, async () => {
      for (let round = 0; round < 5; round++) {
        const answer = await client.post("/v1/write", body);
        if (answer.status === 200)
          answers.applied += answer.body.results.filter(({ status }) => status === "APPLIED").length;
        else answers.refused++;
        if (answer.status !== 200)
          expect([[429, 503].includes(answer.status), answer.headers["retry-after"]]).toEqual([true, "1"]);
      }
    });
    let flooding = true;
    const flood = Promise.all([...callers, ...sent]).finally(() => (flooding = false));
    while (flooding) expect(await probe(`${sluice.url}/livez`)).toBe(200);
    await flood;

    expect(answers.refused).toBeGreaterThan(0);
    expect(peakBytes).toBeLessThan(512 * MIB);
    await expect.poll(async () => (await client.post("/v1/write", body)).status).toBe(200);
    const stored = (await client.read(...keys.map((key) => uriOf(key)))).reduce(
      (sum, { document }) => sum + document.n,
      0,
    );
    expect(stored).toBe(answers.applied + OPERATIONS);
  },
);
