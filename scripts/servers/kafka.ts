import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import kafkajs from "kafkajs";
import { installKafka, requireTool, run } from "./install.js";
import { freePort, isListening, LOOPBACK } from "./ports.js";
import { Deployment, type ServerCertificate, type SharedPlace } from "./server-process.js";
import { waitFor } from "./wait-for.js";

export type Properties = Record<string, string | number | boolean>;

export interface KafkaOptions {
  /** From three on, every broker is a controller and any one may be killed. Of two, spare the first. */
  readonly brokers?: number;
  /** Broker settings, over the defaults. */
  readonly properties?: Properties;
  /** Adds the listener `tlsBrokers`. */
  readonly tls?: ServerCertificate;
  /** Adds `saslBrokers` (PLAIN, both SCRAMs, and OAUTHBEARER with unsigned tokens of scope `kafka`), and with `tls` also `saslTlsBrokers`. */
  readonly sasl?: { readonly username: string; readonly password: string };
  /** By default a random one. */
  readonly clusterId?: string;
  readonly shared?: SharedPlace;
}

type Listener = "PLAINTEXT" | "CONTROLLER" | "SSL" | "SASL_PLAINTEXT" | "SASL_SSL";
type Addresses = Partial<Record<Listener, string>>;

/** For a JVM that lives for seconds: it starts in about half the CPU time. */
export const QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
export const LOG_WARNINGS = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn";
const SCRAMS = ["SCRAM-SHA-256", "SCRAM-SHA-512"];

/** The arguments of `java` that run a class of Kafka's, such as one of `org.apache.kafka.tools`. */
export async function kafkaJavaArgs(
  mainClass: string,
  jvm: readonly string[] = QUICK_JVM,
): Promise<string[]> {
  return [...jvm, LOG_WARNINGS, "-cp", await installKafka(), mainClass];
}

export function formatProperties(properties: Properties): string {
  return Object.entries(properties)
    .map(([name, value]) => `${name}=${value}\n`)
    .join("");
}

export async function writeProperties(file: string, properties: Properties): Promise<string> {
  await writeFile(file, formatProperties(properties));
  return file;
}

/** One KRaft cluster. The plain listener, `brokers`, is always there. */
export function launchKafka(options: KafkaOptions = {}) {
  const { brokers: count = 1, tls, sasl, shared } = options;
  return Deployment.launch("kafka", shared, async (deployment) => {
    const java = requireTool("java");
    const addresses = await Promise.all(
      Array.from({ length: count }, (_, id) => chooseAddresses(id, options)),
    );
    const security = await securityProperties(deployment.folder, options);
    // An id that starts with a dash would read as an option.
    const clusterId = options.clusterId ?? `A${randomBytes(16).toString("base64url").slice(1)}`;
    const users = sasl
      ? SCRAMS.map((scram) => `${scram}=[name=${sasl.username},password=${sasl.password}]`)
      : [];

    const nodes = await Promise.all(
      addresses.map(async (own, id) => {
        const file = await writeProperties(join(deployment.folder, `broker-${id}.properties`), {
          ...nodeProperties(id, addresses),
          "log.dirs": join(deployment.folder, `broker-${id}`),
          ...security,
          ...options.properties,
        });
        await run(java, [
          ...(await kafkaJavaArgs("kafka.tools.StorageTool")),
          ...["format", "-t", clusterId, "-c", file, ...users.flatMap((user) => ["--add-scram", user])],
        ]);
        const address = own.PLAINTEXT!;
        const port = Number(address.split(":")[1]);
        const process = deployment.add({
          name: `broker-${id}`,
          program: java,
          args: [
            ...(await kafkaJavaArgs("kafka.Kafka", shared ? ["-Xmx1g"] : ["-Xmx512m", ...QUICK_JVM])),
            file,
          ],
          isReady: () => isListening(port),
        });
        return { id, address, port, process };
      }),
    );
    await Promise.all(nodes.map((node) => node.process.start()));

    const on = (listener: Listener): string[] => addresses.flatMap((own) => own[listener] ?? []);
    await untilServing(on("PLAINTEXT"));
    return {
      brokers: on("PLAINTEXT"),
      tlsBrokers: tls ? on("SSL") : [],
      saslBrokers: on("SASL_PLAINTEXT"),
      saslTlsBrokers: on("SASL_SSL"),
      nodes,
    };
  });
}

async function chooseAddresses(
  id: number,
  { brokers = 1, tls, sasl, shared }: KafkaOptions,
): Promise<Addresses> {
  const address = async (port?: number): Promise<string> => `${LOOPBACK}:${port ?? (await freePort())}`;
  return {
    PLAINTEXT: await address(shared?.port),
    ...((id === 0 || brokers >= 3) && { CONTROLLER: await address() }),
    ...(tls && { SSL: await address() }),
    ...(sasl && { SASL_PLAINTEXT: await address() }),
    ...(tls && sasl && { SASL_SSL: await address() }),
  };
}

function nodeProperties(id: number, addresses: readonly Addresses[]): Properties {
  const own = addresses[id]!;
  const listeners = Object.entries(own).map(([name, address]) => `${name}://${address}`);
  const voters = addresses.flatMap(({ CONTROLLER }, voter) => (CONTROLLER ? `${voter}@${CONTROLLER}` : []));
  return {
    "node.id": id,
    "process.roles": own.CONTROLLER ? "broker,controller" : "broker",
    "controller.quorum.voters": voters.join(","),
    "controller.listener.names": "CONTROLLER",
    listeners: listeners.join(","),
    "advertised.listeners": listeners.join(","),
    "listener.security.protocol.map":
      "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
    "auto.create.topics.enable": false,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": addresses.length,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": addresses.length,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    // Tests of a frozen worker wait out its session, and tests of compaction the cleaner.
    "group.min.session.timeout.ms": 500,
    "log.cleaner.backoff.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
    "log.segment.delete.delay.ms": 1000,
  };
}

async function securityProperties(folder: string, { tls, sasl }: KafkaOptions): Promise<Properties> {
  const properties: Properties = {};
  if (tls) {
    for (const [store, pem] of Object.entries({ keystore: tls.key + tls.cert, truststore: tls.ca })) {
      await writeFile(join(folder, `${store}.pem`), pem);
      properties[`ssl.${store}.type`] = "PEM";
      properties[`ssl.${store}.location`] = join(folder, `${store}.pem`);
    }
  }
  if (sasl) {
    properties["sasl.enabled.mechanisms"] = ["PLAIN", "OAUTHBEARER", ...SCRAMS].join(",");
    const modules = "org.apache.kafka.common.security";
    for (const listener of ["listener.name.sasl_plaintext", "listener.name.sasl_ssl"]) {
      properties[`${listener}.plain.sasl.jaas.config`] =
        `${modules}.plain.PlainLoginModule required user_${sasl.username}="${sasl.password}";`;
      properties[`${listener}.oauthbearer.sasl.jaas.config`] =
        `${modules}.oauthbearer.OAuthBearerLoginModule required ` +
        'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";';
      for (const scram of SCRAMS) {
        properties[`${listener}.${scram.toLowerCase()}.sasl.jaas.config`] =
          `${modules}.scram.ScramLoginModule required;`;
      }
    }
  }
  return properties;
}

/** A broker listens before it has joined, and makes the offsets topic only when a group is first asked for. */
async function untilServing(brokers: string[]): Promise<void> {
  const admin = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING }).admin();
  try {
    await waitFor("Kafka to serve", async () => {
      await admin.connect();
      if ((await admin.describeCluster()).brokers.length < brokers.length) return false;
      return admin.describeGroups(["readiness"]);
    });
  } finally {
    await admin.disconnect();
  }
}
