import PQueue from "p-queue";
import type { Config } from "../../config/schema.js";
import { Admission } from "../admission.js";
import { Health } from "../health.js";
import { type MemoryGauge, MemoryWatch } from "../memory-watch.js";
import { sampleProcess } from "../metrics/process-metrics.js";
import { Reloader } from "../reloader.js";
import type { Services } from "../services.js";
import { Tokens } from "../tokens.js";
import type { Core } from "./core.js";

/** Puts tokens, admission and health before a core. It binds no port: any number of transports can share the result. */
export function assembleServices(
  config: Config,
  { stores, outputs, statementOfSource, blueprint, requestContext, checks, budget, code }: Core,
  gauge: MemoryGauge,
  process: Pick<Services, "role" | "version" | "metrics" | "environment">,
): Services {
  const { memory, http, limits } = config;
  const { role, environment } = process;
  const watermarks = { highBytes: memory.high_watermark, lowBytes: memory.low_watermark };
  const optional = Object.entries(config.stores).flatMap(([name, { required }]) => (required ? [] : name));
  const services: Services = {
    ...process,
    stores,
    outputs,
    statementOfSource,
    blueprint,
    requestContext,
    maxAnswerDocumentBytes: limits.max_answer_bytes,
    tokens: new Tokens(http.tokens ?? []),
    admission: new Admission(
      role,
      new MemoryWatch(watermarks, gauge, environment),
      budget,
      environment.clock,
    ),
    largeCodings: new PQueue({ concurrency: 1 }),
    reloader: new Reloader(config, code, environment),
    health: new Health(checks, environment, optional),
  };
  services.reloader.add((next) => () => services.tokens.replace(next.http.tokens ?? []));
  sampleProcess(services);
  return services;
}
