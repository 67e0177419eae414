import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import {
  Server,
  ServerCredentials,
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  status,
} from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { Histogram } from "prom-client";
import { within } from "../model/environment.js";
import { LATENCY_BUCKETS } from "../service/metrics/metrics.js";
import type { Tunnel } from "../service/tunnel.js";
import type { Services } from "../service/services.js";
import { Connections, type TransferSettings } from "./connections.js";
import { RenewableCredentials } from "./credentials.js";
import { answerAtEngine } from "./engine.js";
import { answerAtGateway } from "./gateway.js";
import { answerHealth } from "./health.js";
import { METHOD_NAMES, METHODS } from "./methods.js";
import { HEALTH, loadAsWritten, SINK } from "./schema.js";
import { type Method, ServedCall, textOf, tokenRefusal } from "./served-call.js";

export interface GrpcSettings extends TransferSettings {
  readonly host: string;
  readonly port: number;
  /** PEM text. */
  readonly tls: { readonly cert: string; readonly key: string; readonly passphrase?: string } | undefined;
  readonly maxRequestBytes: number;
  readonly maxConnections: number;
  readonly keepAliveTimeoutMs: number;
}

const BACKLOG = 4096;
/** A client queues its further calls itself. */
const MAX_CALLS_PER_CONNECTION = 4096;
const asItIs = (bytes: Buffer): Buffer => bytes;

/** Sink's service, the health service and reflection, on one port. With a tunnel it is a gateway's. */
export class GrpcServer {
  readonly #settings: GrpcSettings;
  readonly #services: Services;
  readonly #connections: Connections;
  readonly #credentials: RenewableCredentials | undefined;
  readonly #listener = createServer({ noDelay: true });
  readonly #stopAccepting: () => Promise<unknown>;

  constructor(services: Services, settings: GrpcSettings, tunnel?: Tunnel) {
    const { admission, environment, metrics } = services;
    const connections = (this.#connections = new Connections(settings, environment.clock));
    this.#settings = settings;
    this.#services = services;
    admission.budget.count("transfers", () => connections.bytes);
    const help = "Half-received requests and half-sent answers on the gRPC port";
    metrics.sample(() => [connections]).as([["grpc_transfer_bytes", help, ({ bytes }) => bytes]]);

    const methods = methodsByPath(services, tunnel);
    const server = new Server({
      "grpc.enable_channelz": 0,
      "grpc.max_receive_message_length": settings.maxRequestBytes,
      "grpc.max_concurrent_streams": MAX_CALLS_PER_CONNECTION,
      "grpc.keepalive_time_ms": settings.keepAliveTimeoutMs,
      interceptors: [
        ({ path }, wire) => {
          const method = methods.get(path);
          if (method === undefined) return this.#guardReflection(wire);
          const start = (): void => wire.start(new ServedCall(method, wire, services, connections));
          // The library's own handler is never started.
          return Object.assign(new ServerInterceptingCall(wire), { start });
        },
      ],
    });
    for (const path of methods.keys()) server.register(path, () => undefined, asItIs, asItIs, "unary");
    new ReflectionService(loadAsWritten()).addToServer(server);

    this.#credentials = settings.tls && new RenewableCredentials(settings.tls);
    const injector = server.createConnectionInjector(this.#credentials ?? ServerCredentials.createInsecure());
    this.#listener.maxConnections = settings.maxConnections;
    this.#listener.on("connection", (socket) => {
      connections.add(socket);
      injector.injectConnection(socket);
    });
    let stopped: Promise<unknown> | undefined;
    this.#stopAccepting = () =>
      (stopped ??= new Promise((resolve) => {
        this.#listener.close(resolve);
        injector.destroy();
      }));
    // Sink's client sends no write again. Told to go away, it takes its next one to another process instead.
    admission.onClose(() => void this.#stopAccepting());
  }

  /** Gives `host:port`. Rejects with the system's error when the address cannot be bound. */
  async listen(): Promise<string> {
    const { host, port } = this.#settings;
    await once(this.#listener.listen({ host, port, backlog: BACKLOG }), "listening");
    return `${host.includes(":") ? `[${host}]` : host}:${(this.#listener.address() as AddressInfo).port}`;
  }

  /** For the connections that are made from here on. */
  renew({ tls }: Pick<GrpcSettings, "tls">): void {
    if (tls) this.#credentials?.renew(tls);
  }

  /** Hangs up on the clients that have not taken their answers within `graceMs`. */
  async close(graceMs: number): Promise<void> {
    await within(this.#services.environment.clock, graceMs, this.#stopAccepting());
    this.#connections.hangUp();
  }

  /** Reflection is the library's, behind a token. Its stream counts as one request that is still arriving. */
  #guardReflection(wire: ServerInterceptingCallInterface): ServerInterceptingCall {
    const connections = this.#connections;
    const { remoteAddress, remotePort } = wire.getConnectionInfo();
    const connection = connections.of(`${remoteAddress}:${remotePort}`);
    const transfer = {
      unsentBytes: undefined,
      refuse(): void {
        connections.end(transfer);
        wire.sendStatus({ code: status.UNAVAILABLE, details: "The stream has ended. Open another." });
      },
    };
    return new ServerInterceptingCall(wire, {
      start: (next) =>
        next({
          onReceiveMetadata: (metadata, pass) => {
            const refusal = tokenRefusal(this.#services, textOf(metadata, "authorization"), "read");
            if (refusal) return wire.sendStatus(refusal);
            if (connection) connections.begin(transfer, connection);
            pass(metadata);
          },
          onCancel: () => connections.end(transfer),
        }),
    });
  }
}

function methodsByPath(services: Services, tunnel: Tunnel | undefined): Map<string, Method> {
  const methods = new Map<string, Method>();
  const seconds = new Histogram({
    name: "sluice_grpc_call_duration_seconds",
    help: "Time from a gRPC call's metadata to its last result",
    labelNames: ["method", "status"],
    buckets: LATENCY_BUCKETS,
    registers: [services.metrics.registry],
  });
  for (const name of METHOD_NAMES) {
    const answer: Method["answer"] = (call) =>
      tunnel ? answerAtGateway(name, call, services, tunnel) : answerAtEngine(name, call, services);
    methods.set(SINK[name].path, { ...METHODS[name], name, seconds, answer });
  }
  for (const name of ["Check", "Watch"] as const)
    methods.set(HEALTH[name].path, {
      scope: "public",
      seconds,
      name,
      answer: (call) => answerHealth(name, call, services),
    });
  return methods;
}
