// A process for a test to kill: it appends without end, and prints each outcome.
import { openEmbeddedLog } from "../../support/drivers.js";
import { Failure } from "../../../src/model/failure.js";
import { testEnvironment } from "../../support/environment.js";

const log = await openEmbeddedLog({ path: process.argv[2]! }, testEnvironment());
if (log instanceof Failure) throw new Error(log.message);
await log.ensureTopic({ name: "t", partitions: 1, replicationFactor: 1 });
for (let next = 0; ; next++) {
  const { offsets, failure } = await log.append("t", 0, [{ key: null, value: Buffer.from(String(next)) }]);
  console.log(failure?.message ?? String(offsets[0]));
}
