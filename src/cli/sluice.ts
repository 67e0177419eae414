import type { Config } from "../config/schema.js";
import { sampleGateway } from "../http/gateway/gateway-metrics.js";
import { Gateway } from "../http/gateway/gateway.js";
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
import { assembleServices } from "../service/wiring/assemble.js";
import { type Core, openCore } from "../service/wiring/core.js";
import { drain } from "../service/wiring/drain.js";
import type { Duty } from "../service/wiring/plan.js";
import { CommandError } from "./command-error.js";
import { VERSION } from "./version.js";

export interface Sluice {
  readonly url: string;
  readonly services: Services;
  readonly server: HttpServer;
  /** Drains and closes. False when `shutdown.timeout` passed first. */
  stop(): Promise<boolean>;
}

/** Builds a whole process and starts it. What an operator can mend is thrown as a `ConfigError` or `CommandError`. */
export async function startSluice(config: Config, duty: Duty, environment: Environment): Promise<Sluice> {
  const settings = serverSettings(config);
  const metrics = new Metrics();
  const gateway =
    duty.role === "gateway" ? new Gateway(gatewaySettings(config, duty), environment) : undefined;
  const core = gateway
    ? await gatewayCore(config, gateway, metrics)
    : await openCore(config, duty, metrics, environment);
  const self = { role: duty.role, version: VERSION, metrics, environment };
  const services = assembleServices(config, core, systemMemory, self);
  const server = new HttpServer(ROUTES, services, settings, gateway);
  const url = await server.listen().catch(async (error: unknown) => {
    await core.close();
    throw listenError(error as NodeJS.ErrnoException, settings);
  });
  core.start();
  environment.logger.info({ url, role: duty.role, stores: [...(gateway ?? core).stores.keys()] }, "Started");

  let stopped: Promise<boolean> | undefined;
  const stop = () => (stopped ??= drain(config, services, core, (graceMs) => server.close(graceMs)));
  return { url, services, server, stop };
}

async function gatewayCore(config: Config, gateway: Gateway, metrics: Metrics): Promise<Core> {
  sampleGateway(metrics, gateway);
  await gateway.start();
  const checks = [...gateway.stores.values()].map(({ name, engines }): HealthCheck => ({
    store: name,
    label: "no engine is ready",
    run: () =>
      engines.some((engine) => engine.isHealthyFor(name)) ? undefined : unavailable("see the engines' logs"),
  }));
  return {
    stores: new Map(),
    budget: new MemoryBudget(config.memory.budget),
    requestContext: {
      target: () => undefined,
      program: () => undefined,
      limits: gateway.settings.limits,
      inlinePrograms: false,
    },
    checks,
    start: () => undefined,
    stopConsuming: () => Promise.resolve(),
    close: () => Promise.resolve(gateway.stop()),
  };
}

function listenError(error: NodeJS.ErrnoException, { host, port }: ServerSettings): Error {
  const reasons: Readonly<Record<string, string>> = {
    EADDRINUSE: "the port is already in use. Stop what holds it, or choose another with --port or http.port",
    EACCES: "this user may not bind that port. Choose one above 1023 with --port or http.port",
    EADDRNOTAVAIL: "this machine has no such address. Check http.host",
    ENOTFOUND: "that name does not resolve. Check http.host",
  };
  if (error.syscall === undefined) return error;
  return new CommandError(`Cannot listen on ${host}:${port}: ${reasons[error.code ?? ""] ?? error.message}.`);
}
