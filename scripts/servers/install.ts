import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const KAFKA_VERSION = "4.4.0";
const MONGO_CONNECTOR_VERSION = "2.0.1";
const DEBEZIUM_VERSION = "3.7.1.Final";
const OPENSEARCH_VERSION = "3.5.0";
const ELASTICSEARCH_VERSIONS = { 8: "8.19.4", 9: "9.2.0" };

const cacheFolder = process.env.SLUICE_SERVERS_CACHE ?? join(homedir(), ".cache", "sluice-servers");

const TOOLS = {
  chromium: "Chromium",
  micromamba: "micromamba (https://mamba.readthedocs.io)",
  mvn: "Maven",
  java: "Java 17 or later",
  unzip: "unzip",
  setpriv: "setpriv (util-linux), to run it as a user other than root",
};

export function findOnPath(program: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
}

export function requireTool(tool: keyof typeof TOOLS): string {
  const path = findOnPath(tool);
  if (path === undefined) throw new Error(`it needs ${TOOLS[tool]}, and ${tool} is not on the PATH`);
  return path;
}

/** Runs a program to its end. A failure carries the end of what it printed. */
export async function run(program: string, args: readonly string[], cwd?: string): Promise<string> {
  try {
    return (await promisify(execFile)(program, args, { cwd, maxBuffer: 1 << 26 })).stdout;
  } catch (cause) {
    const { message, stdout = "" } = cause as Error & { stdout?: string };
    throw new Error(`${message.slice(0, 2000)}\n${stdout.slice(-2000)}`.trim(), { cause });
  }
}

// Two fetches at once would race in Maven's and micromamba's own caches.
let lastFetch: Promise<unknown> = Promise.resolve();

/** The marker is written last, so a fetch that was interrupted starts again. */
export async function cached(name: string, fetchInto: (folder: string) => Promise<unknown>): Promise<string> {
  const folder = join(cacheFolder, name);
  const marker = join(folder, ".complete");
  if (existsSync(marker)) return folder;
  const fetching = lastFetch.then(async () => {
    if (existsSync(marker)) return;
    console.error(`Fetching ${name} into ${folder}`);
    await rm(folder, { recursive: true, force: true });
    await mkdir(cacheFolder, { recursive: true });
    await fetchInto(folder);
    await writeFile(marker, "");
  });
  lastFetch = fetching.catch(() => undefined);
  await fetching;
  return folder;
}

export function condaPrefix(name: string, version: string): Promise<string> {
  return cached(`${name}-${version}`, (folder) =>
    run(requireTool("micromamba"), [
      "create",
      "-qy",
      "-p",
      folder,
      "-c",
      "conda-forge",
      `${name}=${version}`,
    ]),
  );
}

function maven(folder: string, ...args: string[]): Promise<string> {
  return run(requireTool("mvn"), ["-q", "-B", ...args, `-DoutputDirectory=${folder}`], cacheFolder);
}

/** The folder that holds `mongod` and `mongos`. */
export async function installMongo(version: string): Promise<string> {
  return join(await condaPrefix("mongodb", version), "bin");
}

/** A conda prefix, which holds OpenSearch and its own JDK. */
export function installOpenSearch(): Promise<string> {
  return condaPrefix("opensearch", OPENSEARCH_VERSION);
}

export async function installElasticsearch(major: 8 | 9): Promise<string> {
  const version = ELASTICSEARCH_VERSIONS[major];
  const name = `elasticsearch-${version}`;
  const artifact = `org.elasticsearch.distribution.integ-test-zip:elasticsearch:${version}:zip`;
  const folder = await cached(name, async (into) => {
    await maven(into, "dependency:copy", `-Dartifact=${artifact}`);
    await run(requireTool("unzip"), ["-q", `${name}.zip`], into);
    await rm(join(into, `${name}.zip`));
  });
  return join(folder, name);
}

/** The Java class path of the broker, the client, its command-line tools and Kafka Connect. */
export function installKafka(): Promise<string> {
  return kafkaClassPath("kafka", "kafka-pom.xml");
}

/** The Java class path of a Kafka Streams application. */
export function installKafkaStreams(): Promise<string> {
  return kafkaClassPath("kafka-streams", "streams-pom.xml");
}

async function kafkaClassPath(name: string, pomFile: string): Promise<string> {
  const pom = fileURLToPath(new URL(pomFile, import.meta.url));
  const folder = await cached(`${name}-${KAFKA_VERSION}`, (into) =>
    maven(into, "-f", pom, `-Dkafka.version=${KAFKA_VERSION}`, "dependency:copy-dependencies"),
  );
  return join(folder, "*");
}

/** A `plugin.path` for Kafka Connect that holds MongoDB's own connector. */
export function installMongoConnector(): Promise<string> {
  const artifact = `org.mongodb.kafka:mongo-kafka-connect:${MONGO_CONNECTOR_VERSION}:jar:all`;
  return cached(`mongo-kafka-connect-${MONGO_CONNECTOR_VERSION}`, (into) =>
    maven(into, "dependency:copy", `-Dartifact=${artifact}`),
  );
}

/** A `plugin.path` that holds Debezium's PostgreSQL connector. A plugin of several jars is a folder within it. */
export function installDebezium(): Promise<string> {
  const pom = fileURLToPath(new URL("debezium-pom.xml", import.meta.url));
  return cached(`debezium-${DEBEZIUM_VERSION}`, (into) =>
    maven(
      join(into, "postgres"),
      "-f",
      pom,
      `-Ddebezium.version=${DEBEZIUM_VERSION}`,
      "dependency:copy-dependencies",
    ),
  );
}
