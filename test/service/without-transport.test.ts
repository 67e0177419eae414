import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseConfig } from "../../src/config/load.js";
import { parseAddress } from "../../src/model/address.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { parseWriteRequest } from "../../src/model/wire/write-request.js";
import { NOT_ON_A_WORKER } from "../../src/service/admission.js";
import { getDocument } from "../../src/service/documents.js";
import { flush } from "../../src/service/flush.js";
import { Metrics } from "../../src/service/metrics/metrics.js";
import { readiness } from "../../src/service/readiness.js";
import { followReceipt } from "../../src/service/receipts.js";
import { assembleServices } from "../../src/service/wiring/assemble.js";
import { openCore } from "../../src/service/wiring/core.js";
import { drain } from "../../src/service/wiring/drain.js";
import { write } from "../../src/service/write.js";
import { closeWriter, openWriter } from "../../src/service/writers.js";
import { testEnvironment } from "../support/environment.js";

const URI = "sink://local/shop/items/s:a";
const YAML = "stores: { local: { storage: { driver: embedded }, log: { driver: embedded } } }";
const STAYS = { left: false };
const WRITES = { scope: "write", bringsWork: true };

async function open(role = "all") {
  const folder = await mkdtemp(join(tmpdir(), "sluice-service-"));
  const config = parseConfig(YAML, join(folder, "sluice.yaml"), { dataDirectory: folder });
  const [metrics, environment] = [new Metrics(), testEnvironment()];
  const core = await openCore(config, { role, stores: [] }, metrics, environment);
  const gauge = { usedBytes: () => 0, collectGarbage() {} };
  const services = assembleServices(config, core, gauge, { role, version: "0", metrics, environment });
  core.start();
  let stopped;
  const stop = () => (stopped ??= drain(config, services, core, async () => {}));
  onTestFinished(() => stop().then(() => rm(folder, { recursive: true })));
  return { services, stop };
}

test("a logged write is flushed, followed and read back with no server", async () => {
  const { services } = await open();
  const operations = [{ uri: URI, action: "upsert", document: { n: 1 } }];
  const body = Buffer.from(JSON.stringify({ completion_mode: "RETURN_AFTER_ACCEPTED", operations }));
  const [{ receipt }] = await write(
    services,
    parseWriteRequest(body, "json", services.requestContext),
    STAYS,
  );
  expect(await flush(services, "local", 30_000, STAYS)).toMatchObject({ store: "local" });
  expect(await followReceipt(services, receipt, STAYS)).toMatchObject({ status: "APPLIED" });
  expect(documentToJson(await getDocument(services, parseAddress(URI)), "json")).toBe('{"n":1}');
});

test("a failure carries what a caller can act on", async () => {
  const { services } = await open();
  expect(await flush(services, "other", 1, STAYS)).toMatchObject({ code: "NOT_FOUND", field: "store" });
  const first = await openWriter(services, "local", "job");
  const { epoch } = await openWriter(services, "local", "job");
  expect(await closeWriter(services, undefined, "job", first.epoch)).toMatchObject({
    code: "CONFLICT",
    facts: { epoch, next_sequence: 0 },
  });
});

test("a drain refuses new work, and waits for what was let in", async () => {
  const { services, stop } = await open();
  const { admission } = services;
  expect([admission.refusal(WRITES), admission.enter(WRITES)]).toEqual([undefined, true]);
  const stopped = stop();
  expect(admission.refusal(WRITES)).toMatchObject({ code: "UNAVAILABLE", facts: { draining: true } });
  expect(await Promise.race([stopped, readiness(services)])).toMatchObject({ status: "draining" });
  admission.leave();
  expect(await stopped).toBe(true);
});

test("a worker takes reads and no writes", async () => {
  const { admission } = (await open("worker")).services;
  expect(admission.refusal(WRITES)).toBe(NOT_ON_A_WORKER);
  expect(admission.refusal({ scope: "read", bringsWork: true })).toBeUndefined();
});
