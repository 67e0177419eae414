import { join } from "node:path";
import { installMongoConnector, requireTool } from "./install.js";
import { kafkaJavaArgs, type Properties, writeProperties } from "./kafka.js";
import { freePort, LOOPBACK } from "./ports.js";
import { Deployment } from "./server-process.js";

const STRINGS = "org.apache.kafka.connect.storage.StringConverter";
const SINK = "com.mongodb.kafka.connect.sink";

export interface MongoSinkOptions {
  readonly name: string;
  readonly brokers: readonly string[];
  readonly topic: string;
  readonly uri: string;
  readonly database: string;
  readonly collection: string;
  readonly tasks: number;
  readonly worker?: Properties;
}

/** MongoDB's own Kafka Connect sink, standalone. It upserts each JSON value by its `_id`. */
export function launchMongoSink(options: MongoSinkOptions) {
  const { name, tasks } = options;
  return Deployment.launch("connect", undefined, async (deployment) => {
    const rest = `http://${LOOPBACK}:${await freePort()}`;
    const worker = await writeProperties(join(deployment.folder, "worker.properties"), {
      "bootstrap.servers": options.brokers.join(","),
      listeners: rest,
      "plugin.path": await installMongoConnector(),
      "key.converter": STRINGS,
      "value.converter": STRINGS,
      "offset.storage.file.filename": join(deployment.folder, "offsets"),
      "consumer.max.poll.records": 2000,
      ...options.worker,
    });
    const connector = await writeProperties(join(deployment.folder, "sink.properties"), {
      name,
      "connector.class": "com.mongodb.kafka.connect.MongoSinkConnector",
      "tasks.max": tasks,
      topics: options.topic,
      "connection.uri": options.uri,
      database: options.database,
      collection: options.collection,
      "document.id.strategy": `${SINK}.processor.id.strategy.ProvidedInValueStrategy`,
      "writemodel.strategy": `${SINK}.writemodel.strategy.ReplaceOneDefaultStrategy`,
    });
    const java = await kafkaJavaArgs("org.apache.kafka.connect.cli.ConnectStandalone", [
      "-Xms256m",
      "-Xmx2g",
    ]);
    const process = deployment.add({
      name: "connect",
      program: requireTool("java"),
      args: [...java, worker, connector],
      async isReady() {
        const reply = await fetch(`${rest}/connectors/${name}/status`);
        const status = (await reply.json()) as { tasks: { state: string }[] };
        return status.tasks.filter(({ state }) => state === "RUNNING").length === tasks;
      },
    });
    await process.start();
    return { group: `connect-${name}`, process };
  });
}
