import { type Command, InvalidArgumentError, Option } from "commander";
import type { Config } from "../../config/schema.js";
import type { Role } from "../../service/wiring/plan.js";
import { print } from "../output.js";
import { exitOnBugs } from "../process-events.js";
import { wholeNumber } from "../remote.js";
import { tuneCollector } from "../../service/system-memory.js";

export interface DutyOptions {
  readonly config?: string;
  readonly role?: Role;
  readonly store?: string[];
}

interface ServeOptions extends DutyOptions {
  readonly role: Role;
  readonly port?: number;
  readonly data: string;
  readonly cores: number | "auto";
}

/** npm passes on the Ctrl-C that the terminal has already sent, and that echo is no second request. */
const ECHO_MS = 1000;
const MAX_CORES = 256;

export function roleOption(description: string): Option {
  return new Option("--role <role>", description).choices([
    "all",
    "gateway",
    "engine",
    "worker",
  ] satisfies Role[]);
}

export function storeOption(): Option {
  return new Option("--store <name>", "only this Store; may be repeated").argParser(
    (name, earlier: string[] | undefined) => [...(earlier ?? []), name],
  );
}

export function addServeCommand(program: Command): void {
  program
    .command("serve")
    .description("run Sluice; with no configuration, on one embedded Store named local")
    .option("--config <file>", "the YAML configuration")
    .addOption(roleOption("what this process does").default("all"))
    .addOption(storeOption())
    .option("--port <port>", "in place of http.port; 0 takes a free one", portNumber)
    .option("--data <folder>", "for embedded Stores and Logs that name no path", "./data")
    .option("--cores <count>", "a number or auto; the memory settings hold for each", coreCount, 1)
    .action(serve);
}

function portNumber(text: string): number {
  const port = wholeNumber(text);
  if (port > 65_535) throw new InvalidArgumentError("It must be at most 65535.");
  return port;
}

function coreCount(text: string): number | "auto" {
  if (text === "auto") return text;
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_CORES) return Number(text);
  throw new InvalidArgumentError(`It must be auto, or a whole number from 1 to ${MAX_CORES}.`);
}

async function serve(options: ServeOptions): Promise<void> {
  const signalled = stopSignal();
  // Without a listener Node dies of it. One that comes during the start may be about files that were read already.
  let hungUp = false;
  let onHangUp = (): void => void (hungUp = true);
  process.on("SIGHUP", () => onHangUp());
  tuneCollector();
  const [
    { parseConfig, readConfig },
    { createLogger },
    { systemEnvironment },
    { startSluice },
    { partCount, thisMachine },
  ] = await Promise.all([
    import("../../config/load.js"),
    import("../logger.js"),
    import("../../service/system-environment.js"),
    import("../sluice.js"),
    import("../cores/part-count.js"),
  ]);
  const { config: configFile, data: dataDirectory } = options;
  let configText = "";
  const read = (): Config => {
    configText = readConfig(configFile);
    const parsed = parseConfig(configText, configFile ?? "defaults", { dataDirectory });
    parsed.http.port = options.port ?? parsed.http.port;
    return parsed;
  };
  const config = read();
  const logger = await createLogger(config.logging);
  const duty = { role: options.role, stores: options.store ?? [] };
  const environment = systemEnvironment(logger);
  const count = partCount(options.cores, config, duty, thisMachine(), logger);
  const starting =
    count === 1
      ? startSluice(config, duty, environment)
      : (await import("../cores/front.js")).startFront(
          config,
          count,
          () => ({ duty, configFile, configText, dataDirectory }),
          environment,
        );
  // Nothing has been admitted yet, so a start that hangs on a backend can simply end.
  const sluice = await Promise.race([starting, signalled]);
  if (typeof sluice === "string") process.exit(0);
  exitOnBugs(logger);
  const { reloader } = sluice.services;
  reloader.reread = read;
  onHangUp = () => void reloader.reload();
  if (hungUp) onHangUp();
  print(`Sluice is listening on ${sluice.url}`);
  if (sluice.grpcAddress) print(`gRPC is on ${sluice.grpcAddress}`);
  logger.info({ signal: await signalled }, "Draining");
  process.exit((await sluice.stop()) ? 0 : 1);
}

function stopSignal(): Promise<NodeJS.Signals> {
  let firstMs: number | undefined;
  return new Promise((resolve) => {
    process.on("SIGTERM", resolve).on("SIGINT", (signal) => {
      firstMs ??= performance.now();
      if (performance.now() - firstMs > ECHO_MS) process.exit(130);
      resolve(signal);
    });
  });
}
