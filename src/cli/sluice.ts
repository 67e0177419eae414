import type { Config } from "../config/schema.js";
import { TUNNELLED_METHODS } from "../grpc/tunnelled-methods.js";
import { sampleGateway } from "../http/gateway/gateway-metrics.js";
import { Gateway } from "../http/gateway/gateway.js";
import { tunnelRoutes, tunnelThrough } from "../http/gateway/tunnel.js";
import { ROUTES } from "../http/routes.js";
import { HttpServer, type ServerSettings } from "../http/server.js";
import { gatewaySettings, serverSettings } from "../http/settings.js";
import type { Environment } from "../model/environment.js";
import { MemoryBudget } from "../model/memory-budget.js";
import { unavailable } from "../model/failure.js";
import type { HealthCheck } from "../service/health.js";
import { Metrics } from "../service/metrics/metrics.js";
import type { Services } from "../service/services.js";
import { systemMemory } from "../service/system-memory.js";
import { Blueprint } from "../service/blueprint.js";
import { assembleServices } from "../service/wiring/assemble.js";
import { type Core, openCore } from "../service/wiring/core.js";
import { drain } from "../service/wiring/drain.js";
import type { Duty } from "../service/wiring/plan.js";
import { CommandError } from "./command-error.js";
import { VERSION } from "./version.js";

export interface Sluice {
  readonly url: string;
  /** `host:port`, where gRPC is on. */
  readonly grpcAddress: string | undefined;
  readonly services: Services;
  readonly server: HttpServer;
  /** Begins the work that no request asks for. */
  start(): void;
  /** Drains and closes. False when `shutdown.timeout` passed first. */
  stop(): Promise<boolean>;
}

interface Opened {
  readonly core: Core;
  readonly metrics: Metrics;
  readonly gateway: Gateway | undefined;
  /** They are read first, so that a bad certificate is refused before any backend is opened. */
  readonly ports: ServerSettings;
}

/** Builds a whole process and starts it. What an operator can mend is thrown as a `ConfigError` or `CommandError`. */
export async function startSluice(config: Config, duty: Duty, environment: Environment): Promise<Sluice> {
  const sluice = await openSluice(config, duty, environment);
  sluice.start();
  return sluice;
}

/** It answers requests, and consumes nothing until `start`. */
export async function openSluice(config: Config, duty: Duty, environment: Environment): Promise<Sluice> {
  const ports = serverSettings(config);
  const metrics = new Metrics();
  const gateway =
    duty.role === "gateway" ? new Gateway(gatewaySettings(config, duty), environment) : undefined;
  const core = gateway
    ? await gatewayCore(config, gateway, metrics)
    : await openCore(config, duty, metrics, environment);
  return openPorts(config, duty, { core, metrics, gateway, ports }, environment);
}

/** Puts the transports before a core. If a port cannot be bound, it closes the core. */
export async function openPorts(
  config: Config,
  duty: Duty,
  { core, metrics, gateway, ports: settings }: Opened,
  environment: Environment,
): Promise<Sluice> {
  const self = { role: duty.role, version: VERSION, metrics, environment };
  const services = assembleServices(config, core, systemMemory, self);
  const server = new HttpServer(
    [...ROUTES, ...tunnelRoutes(TUNNELLED_METHODS, gateway)],
    services,
    settings,
    gateway,
  );
  const grpcSettings = config.grpc && { ...settings, ...config.grpc };
  const grpc =
    grpcSettings &&
    new (await import("../grpc/server.js")).GrpcServer(
      services,
      grpcSettings,
      gateway && tunnelThrough(gateway),
    );
  services.reloader.add((next) => {
    const renewed = serverSettings(next);
    const forwarding = gateway && !gateway.parts ? gatewaySettings(next, duty) : undefined;
    return () => {
      server.renew(renewed);
      grpc?.renew(renewed);
      if (forwarding) gateway?.renew(forwarding);
    };
  });
  // Last, since a front's parts switch over as its stage is prepared.
  services.reloader.add(core.stage);
  const closePorts = (graceMs: number) => Promise.all([server.close(graceMs), grpc?.close(graceMs)]);
  const giveUp = (section: "http" | "grpc") => async (error: unknown) => {
    await Promise.all([closePorts(0), core.close()]);
    throw listenError(error as NodeJS.ErrnoException, section, config[section] ?? config.http);
  };
  const url = await server.listen().catch(giveUp("http"));
  const grpcAddress = await grpc?.listen().catch(giveUp("grpc"));
  const start = (): void => {
    core.start();
    environment.logger.info(
      { url, grpc: grpcAddress, role: duty.role, stores: [...(gateway ?? core).stores.keys()] },
      "Started",
    );
  };

  let stopped: Promise<boolean> | undefined;
  const stop = () => (stopped ??= drain(config, services, core, closePorts));
  return { url, grpcAddress, services, server, start, stop };
}

export async function gatewayCore(config: Config, gateway: Gateway, metrics: Metrics): Promise<Core> {
  sampleGateway(metrics, gateway);
  await gateway.start();
  const checks = [...gateway.stores.values()].map(({ name, engines }): HealthCheck => ({
    store: name,
    // Engines that answer have said what they lack.
    get label() {
      const states = engines.flatMap((engine) => (engine.live && engine.stateOf(name)) || []);
      return states.find((state) => state !== "ok") ?? "no engine is ready";
    },
    run: () =>
      engines.some((engine) => engine.isHealthyFor(name)) ? undefined : unavailable("see the engines' logs"),
  }));
  return {
    stores: new Map(),
    outputs: new Map(),
    statementOfSource: new Map(),
    blueprint: () => new Blueprint(),
    budget: new MemoryBudget(config.memory.budget),
    requestContext: {
      target: () => undefined,
      program: () => undefined,
      limits: gateway.settings.limits,
      inlinePrograms: false,
    },
    checks,
    code: () => [],
    stage: () => () => undefined,
    start: () => undefined,
    stopConsuming: () => Promise.resolve(),
    close: () => Promise.resolve(gateway.stop()),
  };
}

function listenError(
  error: NodeJS.ErrnoException,
  section: "http" | "grpc",
  { host, port }: { host: string; port: number },
): Error {
  const portKey = section === "http" ? "--port or http.port" : "grpc.port";
  const reasons: Readonly<Record<string, string>> = {
    EADDRINUSE: `the port is already in use. Stop what holds it, or choose another with ${portKey}`,
    EACCES: `this user may not bind that port. Choose one above 1023 with ${portKey}`,
    EADDRNOTAVAIL: `this machine has no such address. Check ${section}.host`,
    ENOTFOUND: `that name does not resolve. Check ${section}.host`,
  };
  if (error.syscall === undefined) return error;
  return new CommandError(`Cannot listen on ${host}:${port}: ${reasons[error.code ?? ""] ?? error.message}.`);
}
