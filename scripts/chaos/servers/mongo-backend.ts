import { MongoClient } from "mongodb";
import { adminCommand, launchMongo, type MongoMember, replicaSetUri } from "../../servers/mongodb.js";
import { LOOPBACK } from "../../servers/ports.js";
import { waitFor } from "../../servers/wait-for.js";
import { type Fault, killMidWrite, whileFrozen } from "../fault.js";
import { TIMEOUT_MS } from "../timeouts.js";
import { Wire } from "../wire.js";
import { type Backend, type Collection, COLLECTIONS } from "./backend.js";

const DATABASE = "chaos";

const isWrite = (chunk: Buffer): boolean => chunk.includes("writeConcern");
const isDocumentWrite = (chunk: Buffer): boolean => isWrite(chunk) && chunk.includes(`${DATABASE}\0`);

export async function startMongoBackend(count: 1 | 3): Promise<Backend> {
  const { members, uri, stop } = await launchMongo({ members: count, electionTimeoutMs: 1500 });
  const ports = members.map(({ port }) => port);
  const wire = await Wire.before(ports, (port) => Buffer.from(`${LOOPBACK}:${port}`));
  const client = new MongoClient(uri, { w: "majority", readConcernLevel: "majority" });
  const documents = (name: Collection) =>
    client.db(DATABASE).collection<{ _id: string; ids: string[] }>(name);
  return {
    storage: { driver: "mongodb", uri: replicaSetUri(wire.proxies), timeout: `${TIMEOUT_MS}ms` },
    readsAreLinearizable: true,
    faults: [
      wire.cutting("cut-store-reply", isDocumentWrite),
      wire.cutting("cut-store-reply", isWrite),
      wire.delaying("delay-store-write", isDocumentWrite),
      ...(count > 1 ? primaryFaults(members) : []),
    ],
    pathOf: (collection) => `${DATABASE}/${collection}`,
    appendFromOutside: (_id, id) =>
      documents("plain")
        .updateOne({ _id }, { $push: { ids: id } }, { upsert: true, timeoutMS: TIMEOUT_MS })
        .then(
          () => "acknowledged",
          () => "unknown",
        ),
    async dump() {
      const all = await Promise.all(COLLECTIONS.map((name) => documents(name).find().toArray()));
      return Object.fromEntries(all.flat().map(({ _id, ids }) => [_id, ids]));
    },
    async [Symbol.asyncDispose]() {
      await client.close();
      await wire[Symbol.asyncDispose]();
      await stop();
    },
  };
}

function primaryFaults(members: readonly MongoMember[]): Fault[] {
  const onPrimary = (
    kind: string,
    strike: (primary: MongoMember, others: MongoMember[]) => Fault["inject"],
  ) => ({
    kind,
    lane: "servers" as const,
    inject: (async (random) => {
      const primary = await primaryOf(members);
      const others = members.filter((member) => member !== primary);
      await strike(primary, others)(random);
      await primaryOf(members);
    }) satisfies Fault["inject"],
  });
  return [
    onPrimary("kill-primary", ({ process }, others) => async (random) => {
      const followers = others.map((other) => other.process);
      await killMidWrite(process, followers, random);
      await primaryOf(others);
      await process.start();
    }),
    onPrimary(
      "freeze-primary",
      (primary, others) => () => whileFrozen([primary.process], () => primaryOf(others)),
    ),
  ];
}

/** Waits until one of the members is the primary, and the rest follow it. */
function primaryOf(members: readonly MongoMember[]): Promise<MongoMember> {
  const settled = async () => {
    const hellos = await Promise.all(members.map(({ uri }) => adminCommand(uri, { hello: 1 })));
    const followers = hellos.filter((hello) => hello.secondary).length;
    return followers === members.length - 1
      ? members[hellos.findIndex((hello) => hello.isWritablePrimary)]
      : undefined;
  };
  return waitFor("MongoDB to have a primary", settled, { intervalMs: 250 });
}
