import { ConfigError } from "../../config/config-error.js";
import type { Config } from "../../config/schema.js";
import { Gateway } from "../../http/gateway/gateway.js";
import { Peer } from "../../http/gateway/peer.js";
import { Placement } from "../../http/gateway/placement.js";
import { frontSettings, serverSettings } from "../../http/settings.js";
import { type Environment, sleep } from "../../model/environment.js";
import { unavailable } from "../../model/failure.js";
import type { Activity } from "../../service/activity.js";
import type { HealthCheck } from "../../service/health.js";
import type { Apply, ReloadedJson } from "../../service/reloader.js";
import type { Core } from "../../service/wiring/core.js";
import { CommandError } from "../command-error.js";
import { gatewayCore, openPorts, type Sluice } from "../sluice.js";
import { FrontMetrics } from "./front-metrics.js";
import type { Orders } from "./messages.js";
import { processLimitBytes } from "./part-count.js";
import { PartKeeper } from "./part-keeper.js";

const ROUND_MS = 500;

/** Starts `count` parts, and a front before them that callers take for one process. `messages.ts` has the protocol. */
export async function startFront(
  config: Config,
  count: number,
  latest: () => Omit<Orders, "name" | "token">,
  environment: Environment,
): Promise<Sluice> {
  const shared = latest();
  const { duty } = shared;
  const ports = serverSettings(config);
  const token = environment.random.bytes(32).toString("hex");
  const settings = frontSettings(config, duty, token);
  const peers = Array.from(
    { length: count },
    (_, index) => new Peer(`part-${index + 1}`, settings, environment),
  );
  const keepers = peers.map(
    (peer) => new PartKeeper(peer, { ...shared, name: peer.name, token }, environment),
  );
  // A part also ends by itself when the front does, unless it is frozen.
  process.on("exit", () => keepers.forEach((keeper) => keeper.kill()));
  await Promise.all(
    keepers.map(async (keeper) => {
      const failure = await keeper.listen();
      if (failure) throw new CommandError(failure.message);
    }),
  );

  const placement = new Placement(peers, environment.clock);
  const gateway = new Gateway(settings, environment, { peers, placement });
  const metrics = new FrontMetrics(keepers, placement);
  const forwarding = await gatewayCore(config, gateway, metrics);
  const stopping = new AbortController();
  let drained: Promise<boolean[]> | undefined;
  const drainParts = async (): Promise<void> => {
    stopping.abort();
    await (drained ??= Promise.all(keepers.map((keeper) => keeper.drain())));
  };
  const core: Core = {
    ...forwarding,
    checks: [...gateway.stores.keys()].map((store) => checkOf(store, peers)),
    stage: () => reloadParts(keepers, latest().configText),
    start() {
      for (const keeper of keepers) void keeper.keep();
      if (duty.role !== "worker") void keepPlacing(placement, keepers, environment, stopping.signal);
    },
    stopConsuming: drainParts,
    close: () => drainParts().then(() => forwarding.close()),
  };
  const sluice = await openPorts(config, duty, { core, metrics, gateway, ports }, environment);
  const mebibytes = Math.ceil(processLimitBytes(config) / 2 ** 20);
  environment.logger.info(
    { cores: count, mebibytes_each: mebibytes },
    "The memory settings hold for each core's part, and for the front",
  );
  sluice.start();
  const stop = async () => (await sluice.stop()) && ((await drained) ?? []).every(Boolean);
  return { ...sluice, stop };
}

/** The parts read the same files, so they all refuse a broken one. */
async function reloadParts(keepers: readonly PartKeeper[], configText: string): Promise<Apply> {
  const replies = await Promise.all(keepers.map((keeper) => keeper.reload(configText)));
  const changed: ReloadedJson["changed"] = [];
  for (const [index, reply] of replies.entries()) {
    const process = keepers[index]?.peer.name;
    if (typeof reply === "string") throw new ConfigError(`${process}: ${reply}`);
    changed.push(...reply.changed.map((code) => ({ ...code, process })));
  }
  return () => {
    for (const keeper of keepers) keeper.reorder(configText);
    return changed;
  };
}

/** A Store is served while any part can serve it. When none can, readiness gives a part's own reason. */
function checkOf(store: string, peers: readonly Peer[]): HealthCheck {
  const check = {
    store,
    label: "",
    run() {
      if (peers.some((peer) => peer.isHealthyFor(store))) return undefined;
      check.label = peers.find(({ live }) => live)?.stateOf(store) ?? "no part is running";
      return unavailable("see the parts' log lines");
    },
  };
  return check;
}

async function keepPlacing(
  placement: Placement<Peer>,
  keepers: readonly PartKeeper[],
  { clock }: Environment,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const round = new Map<Peer, Activity>();
    await Promise.all(
      keepers.map(async (keeper) => {
        const activity = await keeper.ask("activity");
        if (activity && keeper.peer.live) round.set(keeper.peer, activity);
      }),
    );
    placement.observe(round);
    await sleep(clock, ROUND_MS, signal);
  }
}
