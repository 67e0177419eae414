import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { serialize } from "bson";
import { SINK } from "../../../src/grpc/schema.js";
import { freePort } from "../../servers/ports.js";
import { launchSluice, PROGRAMS } from "../bench-sluice.js";
import { closedLoop } from "../closed-loop.js";
import { type Dataset, uriOf } from "../dataset.js";
import { GrpcConnection } from "../grpc-connection.js";
import { measureSluice } from "../measure-http.js";
import { openMongo } from "../mongo-dataset.js";
import { BATCHES, describeShape, keysByCaller, range, type Shape, SINGLES } from "../traffic.js";
import { compared, type Measurement, type Settings, type Workload } from "../workload.js";

/** A gRPC client's calls share its connection. */
const CONNECTIONS = 4;
const PREFIX_BYTES = 5;

/** As Sink's client sends it: the program is declared in each request, and each Merge names its digest. */
function requestFor(dataset: Dataset, keys: readonly number[]): Buffer {
  const source = readFileSync(join(PROGRAMS, "add.lua"));
  const sha256 = hash("sha256", source, "buffer");
  const incomingDocument = { encoding: "DOCUMENT_ENCODING_BSON", payload: serialize({ n: 1 }) };
  const message = SINK.Write.requestSerialize({
    completionMode: "COMPLETION_MODE_WAIT_UNTIL_APPLIED",
    luaPrograms: [{ source, sha256 }],
    operations: keys.map((key) => ({
      address: { uri: uriOf(dataset, key) },
      merge: { incomingDocument, luaProgram: { sha256 } },
    })),
  });
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** A message that ends in the status APPLIED has no failure after it. */
function checkApplied(answer: Buffer, operations: number): void {
  let applied = 0;
  for (let at = 0; at < answer.length; applied++) {
    const start = at + PREFIX_BYTES;
    at = start + answer.readUInt32BE(at + 1);
    if (answer.readUInt16BE(at - 2) === 0x1002) continue;
    const frame = SINK.Write.responseDeserialize(answer.subarray(start, at));
    throw new Error(`An operation was not APPLIED: ${JSON.stringify(frame)}`);
  }
  if (applied !== operations) throw new Error(`${applied} results for ${operations} operations`);
}

async function measureGrpc(settings: Settings, shape: Shape): Promise<Measurement> {
  const port = await freePort();
  await using dataset = await openMongo(shape.documents);
  await using sluice = await launchSluice(settings, dataset, { config: { grpc: { port } } });
  const connections = await Promise.all(range(CONNECTIONS).map(() => GrpcConnection.open(port)));
  const callers = keysByCaller(shape).map((keys, caller) => {
    const request = requestFor(dataset, keys);
    return async () => {
      checkApplied(await connections[caller % CONNECTIONS]!.write(request), keys.length);
      return dataset.ledger.add(keys);
    };
  });
  const measurement = await closedLoop("gRPC", callers, settings, { pids: [sluice.pid] }).finally(() =>
    connections.forEach((connection) => connection.close()),
  );
  await dataset.check();
  return measurement;
}

function counters(name: string, shape: Shape): Workload {
  return {
    name,
    description: `counter Merges over HTTP and over gRPC: ${describeShape(shape)}`,
    servers: ["mongodb8"],
    run: async (settings) =>
      compared(
        await measureSluice(settings, openMongo, shape, { label: "HTTP" }),
        await measureGrpc(settings, shape),
        { must: 0.6 },
      ),
  };
}

export const grpcWorkloads: Workload[] = [counters("grpc-single", SINGLES), counters("grpc-batch", BATCHES)];
