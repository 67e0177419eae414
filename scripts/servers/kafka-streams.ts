import { fileURLToPath } from "node:url";
import { installKafkaStreams, requireTool } from "./install.js";
import { formatProperties, LOG_WARNINGS, type Properties } from "./kafka.js";
import { freePort, isListening, LOOPBACK } from "./ports.js";
import { Deployment } from "./server-process.js";

const PROGRAM = fileURLToPath(new URL("SumPerKey.java", import.meta.url));

/** A JVM that runs `SumPerKey.java` on the real Kafka Streams, one job at a time. */
export function launchKafkaStreams(brokers: readonly string[]) {
  return Deployment.launch("streams", undefined, async (deployment) => {
    const port = await freePort();
    const process = deployment.add({
      name: "streams",
      program: requireTool("java"),
      args: ["-Xmx2g", LOG_WARNINGS, "-cp", await installKafkaStreams(), PROGRAM, LOOPBACK, String(port)],
      isReady: () => isListening(port),
    });
    await process.start();

    async function ask(method: "PUT" | "DELETE", body?: string): Promise<void> {
      try {
        await fetch(`http://${LOOPBACK}:${port}`, { method, body });
      } catch (cause) {
        throw new Error(`Kafka Streams failed. Its log ends:\n${process.log().slice(-3000)}`, { cause });
      }
    }

    /** Sums the topic `from` into the topic `to`, until it is disposed of. */
    async function sum(from: string, to: string, properties: Properties): Promise<AsyncDisposable> {
      const place = { "bootstrap.servers": brokers.join(","), "state.dir": deployment.folder };
      await ask("PUT", formatProperties({ from, to, ...place, ...properties }));
      return { [Symbol.asyncDispose]: () => ask("DELETE") };
    }

    return { process, sum };
  });
}
