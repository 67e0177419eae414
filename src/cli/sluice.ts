import { Admission } from "../service/admission.js";
import { FullStores } from "../http/full-stores.js";
import { Gateway } from "../http/gateway/gateway.js";
import { Health, type HealthCheck } from "../service/health.js";
import { MemoryWatch } from "../service/memory-watch.js";
import { Metrics } from "../service/metrics/metrics.js";
import { gatewayMetrics, processMetrics } from "../service/metrics/process-metrics.js";
import { ROUTES } from "../http/routes.js";
import { HttpServer, type ServerSettings } from "../http/server.js";
import type { Services } from "../service/services.js";
import { Transfers } from "../http/transfers.js";
import { type Environment, sleep } from "../model/environment.js";
import { unavailable } from "../model/failure.js";
import { CommandError } from "./command-error.js";
import type { Config } from "../config/schema.js";
import { systemMemory } from "../service/system-memory.js";
import { VERSION } from "./version.js";
import { type Core, openCore } from "../service/wiring/core.js";
import type { Duty } from "../service/wiring/plan.js";
import { gatewaySettings, requestLimits, serverSettings } from "../service/wiring/settings.js";

export interface Sluice {
  readonly url: string;
  readonly services: Services;
  /** Drains and closes. False when `shutdown.timeout` passed first. */
  stop(): Promise<boolean>;
}

/** How long clients get to take the last answers. */
const LAST_ANSWERS_MS = 2000;

/** Builds a whole process and starts it. What an operator can mend is thrown as a `CommandError`. */
export async function startSluice(config: Config, duty: Duty, environment: Environment): Promise<Sluice> {
  const settings = serverSettings(config);
  const metrics = new Metrics();
  const gateway =
    duty.role === "gateway" ? new Gateway(gatewaySettings(config, duty), environment) : undefined;
  const core = gateway
    ? await gatewayCore(config, gateway, metrics)
    : await openCore(config, duty, metrics, environment);
  const services: Services = {
    role: duty.role,
    version: VERSION,
    environment,
    stores: core.stores,
    gateway,
    requestContext: core.requestContext,
    maxAnswerDocumentBytes: config.limits.max_answer_bytes,
    admission: admissionOf(config, environment),
    health: new Health(core.checks, environment),
    metrics,
  };
  metrics.add(processMetrics(services));

  const server = new HttpServer(ROUTES, services, settings);
  const url = await server.listen().catch(async (error: unknown) => {
    await core.close();
    throw listenError(error as NodeJS.ErrnoException, settings);
  });
  core.start();
  environment.logger.info({ url, role: duty.role, stores: [...(gateway ?? core).stores.keys()] }, "Started");

  let stopped: Promise<boolean> | undefined;
  return { url, services, stop: () => (stopped ??= drain(config, services, core, server)) };
}

async function gatewayCore(config: Config, gateway: Gateway, metrics: Metrics): Promise<Core> {
  metrics.add(gatewayMetrics(gateway));
  await gateway.start();
  const checks = [...gateway.stores.values()].map(({ name, engines }): HealthCheck => ({
    store: name,
    label: "no engine is ready",
    run: () =>
      engines.some((engine) => engine.isHealthyFor(name)) ? undefined : unavailable("see the engines' logs"),
  }));
  return {
    stores: new Map(),
    requestContext: {
      target: () => undefined,
      program: () => undefined,
      limits: requestLimits(config),
      inlinePrograms: false,
    },
    checks,
    start: () => undefined,
    stopConsuming: () => Promise.resolve(),
    close: () => Promise.resolve(gateway.stop()),
  };
}

function admissionOf({ memory, http, limits }: Config, environment: Environment): Admission {
  const watermarks = { highBytes: memory.high_watermark, lowBytes: memory.low_watermark };
  const transfers = {
    maxRequestBytes: limits.max_request_bytes,
    maxTransferBytes: http.max_transfer_bytes,
    transferTimeoutMs: http.transfer_timeout,
  };
  return new Admission(
    new MemoryWatch(watermarks, systemMemory, environment),
    new Transfers(transfers, environment.clock),
    new FullStores(environment.clock),
  );
}

/** The port stays open to the end, so that health checks and inspection can watch the drain. */
async function drain(
  { shutdown }: Config,
  services: Services,
  core: Core,
  server: HttpServer,
): Promise<boolean> {
  const { admission } = services;
  const { clock, logger } = services.environment;
  const done = new AbortController();
  let step = "waiting out shutdown.delay";
  const steps = async (): Promise<true> => {
    admission.leaving = true;
    if (shutdown.delay > 0) await sleep(clock, shutdown.delay);
    step = "answering admitted requests";
    const answered = admission.close();
    const answeredWithin = (share: number): Promise<void> =>
      Promise.race([answered, sleep(clock, (shutdown.timeout - shutdown.delay) * share, done.signal)]);
    // A flush waits for the consumers, so they go on meanwhile; but a stuck one must leave them time to commit.
    await answeredWithin(1 / 2);
    step = "committing offsets and leaving the groups";
    await Promise.all([core.stopConsuming(), answeredWithin(1 / 4)]);
    step = "finishing admitted writes and closing the Stores";
    await core.close();
    step = "sending the last answers";
    await answeredWithin(1 / 20);
    await server.close(Math.min(LAST_ANSWERS_MS, shutdown.timeout / 10));
    return true;
  };
  const drained = await Promise.race([steps(), sleep(clock, shutdown.timeout, done.signal)]);
  done.abort();
  if (drained) logger.info({}, "Stopped");
  else
    logger.error({ step, unanswered: admission.admitted }, "The drain did not end within shutdown.timeout");
  return drained === true;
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
