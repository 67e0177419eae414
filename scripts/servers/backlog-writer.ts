// kafkajs spends longer on producing a small record than a benchmark's contenders spend on consuming it, so backlogs
// are written by Kafka's Java producer, in BacklogWriter.java. A transaction is a series of POSTs to /TOPIC/STEP:
//
//   begin, with the producer's properties      send, with records, any number of times      flush      commit
//
// A record is its partition (int32) and time (double), its key and value, and a count (int32) of headers, each a name
// and a value. A key, name or value is a length (int32) and that many bytes. -1 stands for what is absent.

import { fileURLToPath } from "node:url";
import type { Message } from "kafkajs";
import { requireTool } from "./install.js";
import { formatProperties, kafkaJavaArgs, type Properties } from "./kafka.js";
import { freePort, isListening, LOOPBACK } from "./ports.js";
import { Deployment } from "./server-process.js";

const PROGRAM = fileURLToPath(new URL("BacklogWriter.java", import.meta.url));
const JVM = ["-Xmx512m", "-XX:+UseSerialGC", "-Dsun.net.httpserver.nodelay=true"];

type Field = Message["key"];

export interface BacklogTransaction {
  send(messages: readonly Message[]): Promise<unknown>;
  /** Resolves, once the broker has all that was sent, to the offset after it in each partition, or else 0. */
  flush(): Promise<number[]>;
  commit(): Promise<unknown>;
}

/** The name and the value of each header, in turn. */
function headerFields({ headers }: Message): Field[] {
  if (!headers) return [];
  return Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => [name, value]),
  );
}

function encode(messages: readonly Message[]): Buffer {
  const sizeWith = (size: number, field: Field) => size + 4 + Buffer.byteLength(field ?? "");
  const bytes = Buffer.allocUnsafe(
    messages.reduce(
      (size, each) => [each.key, each.value, ...headerFields(each)].reduce(sizeWith, size + 16),
      0,
    ),
  );
  let at = 0;
  function write(field: Field): void {
    const length = typeof field === "string" ? bytes.write(field, at + 4) : field?.copy(bytes, at + 4);
    at = bytes.writeInt32BE(length ?? -1, at) + (length ?? 0);
  }
  for (const message of messages) {
    at = bytes.writeInt32BE(message.partition ?? -1, at);
    at = bytes.writeDoubleBE(Number(message.timestamp ?? -1), at);
    write(message.key);
    write(message.value);
    const headers = headerFields(message);
    at = bytes.writeInt32BE(headers.length / 2, at);
    headers.forEach(write);
  }
  return bytes;
}

/** It keeps one transaction open for each topic. */
export function launchBacklogWriter() {
  return Deployment.launch("backlog", undefined, async (deployment) => {
    const port = await freePort();
    const writer = deployment.add({
      name: "backlog",
      program: requireTool("java"),
      args: [...(await kafkaJavaArgs(PROGRAM, JVM)), LOOPBACK, String(port)],
      isReady: () => isListening(port),
    });
    await writer.start();

    async function begin(topic: string, properties: Properties): Promise<BacklogTransaction> {
      async function take<T>(step: string, body?: string | Buffer): Promise<T> {
        const reply = await fetch(`http://${LOOPBACK}:${port}/${topic}/${step}`, { method: "POST", body });
        if (!reply.ok) throw new Error(`The backlog of ${topic} failed to ${step}: ${await reply.text()}`);
        return (await reply.json()) as T;
      }
      await take("begin", formatProperties(properties));
      return {
        send: (messages) => take("send", encode(messages)),
        flush: () => take("flush"),
        commit: () => take("commit"),
      };
    }

    return { begin };
  });
}
