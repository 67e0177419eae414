import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import kafkajs, { type Logger as KafkajsLogger } from "kafkajs";
import type { Clock, Environment } from "../../model/environment.js";
import { LOG_CLOSED } from "../log-failures.js";
import { ConnectionError, errorType, FailureError } from "./kafka-errors.js";
import type { BrokerAddress, KafkaSettings } from "./kafka-options.js";
import {
  API_KEYS,
  type Apis,
  type ApiVersions,
  Connection,
  type Exchange,
  exchangeFor,
} from "./kafkajs-protocol.js";

const KEEP_ALIVE_MS = 60_000;
const NEVER_MS = 2 ** 31 - 1;

/** One socket to one broker, which answers its requests in order. After any fault it is closed for good. */
export class BrokerConnection {
  readonly ready: Promise<void>;
  readonly #address: BrokerAddress;
  readonly #settings: KafkaSettings;
  readonly #clock: Clock;
  readonly #connection: Connection;
  readonly #waiting = new Set<(error: Error) => void>();
  #socket: Socket | undefined;
  #versions: ApiVersions = { [API_KEYS.ApiVersions]: { maxVersion: 2 } };
  #closedBy: Error | undefined;
  #stage: "connecting" | "greeting" | "first request" | "working" = "connecting";

  constructor(address: BrokerAddress, settings: KafkaSettings, clock: Clock, logger: KafkajsLogger) {
    this.#address = address;
    this.#settings = settings;
    this.#clock = clock;
    this.#connection = new Connection({
      ...address,
      clientId: settings.clientId,
      logger,
      sasl: settings.sasl && { ...settings.sasl },
      socketFactory: ({ onConnect }) => this.#openSocket(onConnect),
      // Limits are kept here, one timer a request. Those of kafkajs poll, and leave the socket open.
      connectionTimeout: NEVER_MS,
      enforceRequestTimeout: false,
    });
    // After its first reply, the queue would look at itself every millisecond for good.
    const queue = this.#connection.requestQueue;
    const scheduleCheck = queue.scheduleCheckPendingRequests.bind(queue);
    queue.scheduleCheckPendingRequests = () => void (queue.pending.length > 0 && scheduleCheck());
    // A third of a call's time, so that one silent broker leaves time to try another.
    this.ready = this.#within(settings.requestTimeoutMs / 3, this.#greet()).catch((error: Error) => {
      this.close(error);
      throw error;
    });
  }

  get closed(): boolean {
    return this.#closedBy !== undefined;
  }

  /** From Kafka 3.1 on, a topic that is made again can be told from the old one. */
  get knowsTopicIds(): boolean {
    const latest = (key: number): number => this.#versions[key]?.maxVersion ?? 0;
    return latest(API_KEYS.Metadata) >= 12 && latest(API_KEYS.Fetch) >= 13;
  }

  async request<Name extends keyof Apis>(
    name: Name,
    fields: Apis[Name]["request"],
    timeoutMs?: number,
  ): Promise<Apis[Name]["reply"]> {
    return this.send(exchangeFor(this.#versions, name, fields), timeoutMs);
  }

  async send<Reply>(
    exchange: Exchange<Reply>,
    timeoutMs = this.#settings.requestTimeoutMs / 2,
  ): Promise<Reply> {
    if (this.#closedBy) throw this.#closedBy;
    const reply = await this.#within(timeoutMs, this.#connection.send(exchange));
    this.#stage = "working";
    return reply;
  }

  close(cause: Error): void {
    if (this.#closedBy) return;
    this.#closedBy = cause;
    for (const reject of this.#waiting) reject(cause);
    // With an error, kafkajs drops its own requests and timers.
    this.#socket?.destroy(cause);
  }

  async #greet(): Promise<void> {
    await this.#connection.connect();
    this.#stage = "greeting";
    const { apiVersions } = await this.#connection.send(
      exchangeFor(this.#versions, "ApiVersions", undefined),
    );
    this.#versions = Object.fromEntries(apiVersions.map((api) => [api.apiKey, api]));
    this.#connection.setVersions(this.#versions);
    this.#connection.setSupportAuthenticationProtocol(true);
    await this.#connection.authenticate().catch((error: unknown) => {
      if (this.#closedBy || errorType(error)) throw error;
      // The text of kafkajs may quote the exchange.
      throw Object.assign(new Error("SASL failed"), { type: "SASL_AUTHENTICATION_FAILED" });
    });
    this.#stage = "first request";
  }

  #openSocket(onConnect: () => void): Socket {
    const { host, port } = this.#address;
    const { tls } = this.#settings;
    const socket = tls
      ? connectTls({ host, port, ...(isIP(host) ? {} : { servername: host }), ...tls }, onConnect)
      : connect({ host, port }, onConnect);
    socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    socket.on("error", (error: NodeJS.ErrnoException) => this.#lose(error.message || String(error.code)));
    socket.on("end", () => this.#lose("it closed the connection"));
    return (this.#socket = socket);
  }

  #lose(reason: string): void {
    const { host, port } = this.#address;
    this.close(
      new ConnectionError(`no answer from broker ${host}:${port}: ${reason.trim()}${this.#hint(reason)}`),
    );
  }

  /** A listener that expects other security just hangs up. When it does so tells which. */
  #hint(reason: string): string {
    const { tls, sasl } = this.#settings;
    if (tls && this.#stage === "connecting" && /closed|disconnected|wrong version|ECONNRESET/.test(reason)) {
      return " (does this listener use TLS?)";
    }
    if (!tls && this.#stage === "greeting") return " (does this listener need tls?)";
    return !sasl && this.#stage === "first request" ? " (does this listener need sasl?)" : "";
  }

  #within<T>(timeoutMs: number, work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const cancel = this.#clock.after(timeoutMs, () => this.#lose(`silent for ${Math.round(timeoutMs)} ms`));
      const finish =
        <V>(settle: (value: V) => void) =>
        (value: V) => {
          cancel();
          this.#waiting.delete(fail);
          settle(value);
        };
      const fail = finish<Error>(reject);
      this.#waiting.add(fail);
      work.then(finish(resolve), fail);
    });
  }
}

/** Connections by broker and lane. A request that may wait long takes a lane of its own, to hold up no other. */
export class ConnectionSet {
  readonly #settings: KafkaSettings;
  readonly #clock: Clock;
  readonly #logger: KafkajsLogger;
  readonly #open = new Map<string, BrokerConnection>();
  #closed = false;

  constructor(settings: KafkaSettings, { clock, logger }: Environment) {
    this.#settings = settings;
    this.#clock = clock;
    // Callers report each failure once, so these lines are for debugging. Their other fields may hold payloads.
    const logCreator: kafkajs.logCreator = () => (entry) =>
      logger.debug({ broker: entry.log.broker as unknown }, `kafkajs: ${entry.log.message.split(":")[0]}`);
    this.#logger = new kafkajs.Kafka({ brokers: [], logLevel: kafkajs.logLevel.WARN, logCreator }).logger();
  }

  async to({ host, port }: BrokerAddress, lane: string): Promise<BrokerConnection> {
    if (this.#closed) throw new FailureError(LOG_CLOSED);
    const name = `${lane} ${host} ${port}`;
    let connection = this.#open.get(name);
    if (!connection || connection.closed) {
      for (const [other, { closed }] of this.#open) if (closed) this.#open.delete(other);
      connection = new BrokerConnection({ host, port }, this.#settings, this.#clock, this.#logger);
      this.#open.set(name, connection);
    }
    await connection.ready;
    return connection;
  }

  close(): void {
    this.#closed = true;
    for (const connection of this.#open.values()) connection.close(new FailureError(LOG_CLOSED));
    this.#open.clear();
  }
}
