import { join } from "node:path";
import { installDebezium, installMongoConnector, requireTool } from "./install.js";
import { kafkaJavaArgs, type Properties, QUICK_JVM, writeProperties } from "./kafka.js";
import { freePort, LOOPBACK } from "./ports.js";
import { Deployment } from "./server-process.js";

const STRINGS = "org.apache.kafka.connect.storage.StringConverter";
const JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter";
const SINK = "com.mongodb.kafka.connect.sink";

interface ConnectOptions {
  readonly brokers: readonly string[];
  readonly jvm: readonly string[];
  readonly worker: Properties;
  /** By name. */
  readonly connectors: Readonly<Record<string, Properties>>;
}

/** One standalone worker. It is ready when every task of its connectors runs. */
function launchConnect({ brokers, jvm, worker, connectors }: ConnectOptions) {
  return Deployment.launch("connect", undefined, async (deployment) => {
    const rest = `http://${LOOPBACK}:${await freePort()}`;
    const file = (name: string, properties: Properties) =>
      writeProperties(join(deployment.folder, `${name}.properties`), properties);
    const files = await Promise.all([
      file("worker", {
        "bootstrap.servers": brokers.join(","),
        listeners: rest,
        "offset.storage.file.filename": join(deployment.folder, "offsets"),
        ...worker,
      }),
      ...Object.entries(connectors).map(([name, properties]) => file(name, { name, ...properties })),
    ]);
    const isRunning = async ([name, properties]: [string, Properties]): Promise<boolean> => {
      const reply = await fetch(`${rest}/connectors/${name}/status`);
      const status = (await reply.json()) as { tasks: { state: string }[] };
      return (
        status.tasks.filter(({ state }) => state === "RUNNING").length === (properties["tasks.max"] ?? 1)
      );
    };
    const process = deployment.add({
      name: "connect",
      program: requireTool("java"),
      args: [...(await kafkaJavaArgs("org.apache.kafka.connect.cli.ConnectStandalone", jvm)), ...files],
      isReady: async () =>
        (await fetch(`${rest}/connectors`)).ok &&
        (await Promise.all(Object.entries(connectors).map(isRunning))).every(Boolean),
    });
    await process.start();
    return { process, rest };
  });
}

/** A worker that has MongoDB's own connector, with those settings over its defaults. */
export async function launchMongoConnect(brokers: readonly string[], worker: Properties) {
  const connect = await launchConnect({
    brokers,
    jvm: ["-Xms256m", "-Xmx2g"],
    worker: {
      "plugin.path": await installMongoConnector(),
      "key.converter": STRINGS,
      "value.converter": STRINGS,
      ...worker,
    },
    connectors: {},
  });

  async function ask(method: "PUT" | "DELETE", path: string, config?: Properties): Promise<void> {
    const request = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(config) };
    const reply = await fetch(`${connect.rest}/connectors/${path}`, request);
    if (!reply.ok) throw new Error(`Kafka Connect answered ${reply.status}: ${await reply.text()}`);
  }

  /** Upserts each JSON value by its `_id`, until it is disposed of. */
  async function sink(name: string, properties: Properties): Promise<AsyncDisposable> {
    await ask("PUT", `${name}/config`, {
      "connector.class": "com.mongodb.kafka.connect.MongoSinkConnector",
      "document.id.strategy": `${SINK}.processor.id.strategy.ProvidedInValueStrategy`,
      // Without this it logs a warning for every record that has an `_id`.
      "document.id.strategy.overwrite.existing": true,
      "writemodel.strategy": `${SINK}.writemodel.strategy.ReplaceOneDefaultStrategy`,
      ...properties,
    });
    return { [Symbol.asyncDispose]: () => ask("DELETE", name) };
  }

  return { ...connect, sink };
}

/** Debezium's PostgreSQL connector, once for each topic prefix, with those settings over its defaults. */
export async function launchDebezium(
  brokers: readonly string[],
  postgresPort: number,
  byPrefix: Readonly<Record<string, Properties>>,
) {
  const connectors = Object.entries(byPrefix).map(([prefix, properties], index): [string, Properties] => [
    prefix,
    {
      "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
      "plugin.name": "pgoutput",
      "database.hostname": LOOPBACK,
      "database.port": postgresPort,
      "database.user": "postgres",
      "database.dbname": "postgres",
      "topic.prefix": prefix,
      "slot.name": `slot_${index}`,
      "publication.name": `publication_${index}`,
      ...properties,
    },
  ]);
  return launchConnect({
    brokers,
    jvm: [...QUICK_JVM, "-Xmx512m"],
    worker: {
      "plugin.path": await installDebezium(),
      "plugin.discovery": "service_load",
      "key.converter": JSON_CONVERTER,
      "value.converter": JSON_CONVERTER,
    },
    connectors: Object.fromEntries(connectors),
  });
}
