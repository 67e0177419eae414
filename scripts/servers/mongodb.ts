import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { type Document, MongoClient } from "mongodb";
import { installMongo } from "./install.js";
import { freePort, isListening, LOOPBACK } from "./ports.js";
import { Deployment, type ServerProcess, type SharedPlace } from "./server-process.js";
import { waitFor } from "./wait-for.js";

export interface MongoOptions {
  readonly version?: "8.0" | "7.0";
  /** The first member starts as the primary. */
  readonly members?: number;
  readonly electionTimeoutMs?: number;
  /** More arguments for each `mongod`. */
  readonly args?: readonly string[];
  readonly shared?: SharedPlace;
}

export interface MongoMember {
  readonly port: number;
  /** Connects to this member alone. */
  readonly uri: string;
  readonly process: ServerProcess;
}

const COMMON_ARGS = [
  "--bind_ip",
  LOOPBACK,
  "--nounixsocket",
  "--quiet",
  "--setParameter=enableTestCommands=1",
];

const hostOf = ({ port }: { port: number }): string => `${LOOPBACK}:${port}`;

export function replicaSetUri(members: readonly { port: number }[]): string {
  return `mongodb://${members.map(hostOf).join(",")}/?replicaSet=rs0`;
}

export async function adminCommand(uri: string, command: Document): Promise<Document> {
  const client = new MongoClient(uri);
  try {
    return await client.db("admin").command(command);
  } finally {
    await client.close();
  }
}

async function startReplicaSet(
  deployment: Deployment,
  setName: string,
  { version = "8.0", members: count = 1, electionTimeoutMs = 3000, args = [], shared }: MongoOptions,
): Promise<MongoMember[]> {
  const program = join(await installMongo(version), "mongod");
  const members: MongoMember[] = [];
  for (let index = 0; index < count; index++) {
    const name = `${setName}-${index}`;
    const port = shared?.port ?? (await freePort());
    const data = join(deployment.folder, name);
    await mkdir(data);
    const process = deployment.add({
      name,
      program,
      args: [
        ...COMMON_ARGS,
        ...["--replSet", setName, "--port", String(port), "--dbpath", data],
        ...["--wiredTigerCacheSizeGB", shared ? "2" : "0.25", "--oplogSize", "1024"],
        ...args,
      ],
      isReady: () => isListening(port),
    });
    members.push({ port, uri: `mongodb://${hostOf({ port })}/?directConnection=true`, process });
  }
  await Promise.all(members.map((member) => member.process.start()));

  const first = members[0]!.uri;
  await adminCommand(first, {
    replSetInitiate: {
      _id: setName,
      configsvr: args.includes("--configsvr"),
      members: members.map((member, _id) => ({ _id, host: hostOf(member) })),
      settings: { electionTimeoutMillis: electionTimeoutMs, heartbeatIntervalMillis: 500 },
    },
  });
  await waitFor(`${setName} to elect a primary`, async () => {
    const hellos = await Promise.all(members.map(({ uri }) => adminCommand(uri, { hello: 1 })));
    const settled = hellos.every((hello) => hello.isWritablePrimary || hello.secondary);
    return settled && hellos.some((hello) => hello.isWritablePrimary);
  });
  return members;
}

/** A replica set named `rs0`, with fail points enabled. */
export function launchMongo(options: MongoOptions = {}) {
  return Deployment.launch("mongodb", options.shared, async (deployment) => {
    const members = await startReplicaSet(deployment, "rs0", options);
    return { uri: replicaSetUri(members), members };
  });
}

/** `mongos` in front of single-member shards, named `shard0`, `shard1` and so on. */
export function launchShardedMongo({ version = "8.0", shards = 2, routers: count = 1 }: ShardedOptions = {}) {
  return Deployment.launch("mongos", undefined, async (deployment) => {
    const names = Array.from({ length: shards }, (_, index) => `shard${index}`);
    const [config, ...sets] = await Promise.all([
      startReplicaSet(deployment, "config0", { version, args: ["--configsvr"] }),
      ...names.map((name) => startReplicaSet(deployment, name, { version, args: ["--shardsvr"] })),
    ]);
    const routers = await Promise.all(
      Array.from({ length: count }, async (_, index) => {
        const port = await freePort();
        const router = deployment.add({
          name: `mongos-${index}`,
          program: join(await installMongo(version), "mongos"),
          args: [...COMMON_ARGS, "--port", String(port), "--configdb", `config0/${hostOf(config[0]!)}`],
          isReady: () => isListening(port),
        });
        await router.start();
        return { port, router };
      }),
    );
    const { port, router } = routers[0]!;
    const uri = `mongodb://${hostOf({ port })}/`;
    const members = sets.flat();
    for (const [index, member] of members.entries()) {
      await adminCommand(uri, { addShard: `${names[index]}/${hostOf(member)}` });
    }
    const everyRouter = `mongodb://${routers.map(hostOf).join(",")}/`;
    return { uri, everyRouter, port, router, shards: members };
  });
}

interface ShardedOptions extends Pick<MongoOptions, "version"> {
  readonly shards?: number;
  /** `uri` names the first, and `everyRouter` all. */
  readonly routers?: number;
}
