import { once } from "node:events";
import { SCOPES } from "../../config/access.js";
import { ConfigError } from "../../config/config-error.js";
import { parseConfig } from "../../config/load.js";
import type { Config } from "../../config/schema.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { activityMeter } from "../../service/activity.js";
import { systemEnvironment } from "../../service/system-environment.js";
import { CommandError } from "../command-error.js";
import { createLogger } from "../logger.js";
import { exitOnBugs } from "../process-events.js";
import { openSluice } from "../sluice.js";
import type { Controls, Orders, ToFront, ToPart } from "./messages.js";

/** The whole life of a part. */
export async function runPart(): Promise<void> {
  tell({ kind: "hello" });
  const [first] = (await once(process, "message")) as [ToPart];
  invariant(first.kind === "orders", "A part's first message is its orders");
  try {
    await serve(first.orders);
  } catch (error) {
    if (!(error instanceof CommandError || error instanceof ConfigError)) throw error;
    tell({ kind: "refused", reason: error.message }, () => process.exit(1));
  }
}

async function serve(orders: Orders): Promise<void> {
  const config = configOf(orders);
  const logger = await createLogger(config.logging, { part: orders.name });
  const sluice = await openSluice(config, orders.duty, systemEnvironment(logger));
  exitOnBugs(logger);
  const controls: {
    [Name in keyof Controls]: (configText?: string) => Controls[Name] | Promise<Controls[Name]>;
  } = {
    start: () => (sluice.start(), null),
    activity: activityMeter(sluice.services),
    metrics: () => sluice.services.metrics.registry.getMetricsAsJSON(),
    async reload(configText = orders.configText) {
      const { reloader } = sluice.services;
      reloader.reread = () => configOf({ ...orders, configText });
      const outcome = await reloader.reload();
      return outcome instanceof Failure ? outcome.message : outcome;
    },
    drain: async () => process.exit((await sluice.stop()) ? 0 : 1),
  };
  const obey = async (id: number, control: keyof Controls, configText?: string): Promise<void> =>
    tell({ kind: "reply", id, value: await controls[control](configText) });
  process.on("message", (message: ToPart) => {
    if (message.kind === "control") void obey(message.id, message.control, message.configText);
  });
  tell({ kind: "listening", url: sluice.url });
}

/** The front holds the public ports, checks the callers' tokens and waits out `shutdown.delay`. */
function configOf({ configText, configFile = "defaults", dataDirectory, token }: Orders): Config {
  const config = parseConfig(configText, configFile, { dataDirectory });
  const { http, shutdown } = config;
  return {
    ...config,
    http: { ...http, host: "127.0.0.1", port: 0, tls: undefined, tokens: [{ token, scopes: [...SCOPES] }] },
    grpc: undefined,
    shutdown: { delay: 0, timeout: shutdown.timeout - shutdown.delay },
  };
}

/** A send fails only when the front is gone, and that ends the part anyway. */
function tell(message: ToFront, sent: () => void = () => undefined): void {
  process.send?.(message, undefined, undefined, sent);
}
