import { checkKey } from "./checks.js";
import { injectFaults } from "./faults.js";
import { addressOfKey } from "./operations.js";
import type { Workload, WorkloadFactory } from "./workload.js";
import {
  KEYS,
  loggedWrites,
  outsideWrites,
  readKey,
  readers,
  replays,
  synchronousWrites,
} from "./workloads/documents.js";
import { effects } from "./workloads/effects.js";
import { feeds } from "./workloads/feeds.js";
import { flushes } from "./workloads/flushes.js";
import { routes } from "./workloads/routes.js";
import { sources } from "./workloads/sources.js";
import { keyedAcceptance, keyedWrites } from "./workloads/keys.js";
import { opaqueTransactions, strictTransactions } from "./workloads/transactions.js";
import { writers } from "./workloads/writers.js";
import { GROUP, TOPIC, World, type WorldOptions } from "./world.js";

const STORM_MS = 5000;
/** Longer than any reply can be late. */
const STRAGGLERS_MS = 6000;
const PROGRESS_MS = 120_000;

const ALWAYS: readonly WorkloadFactory[] = [loggedWrites, readers];
const AT_TIMES: readonly WorkloadFactory[] = [synchronousWrites, outsideWrites, flushes, feeds];
const WITH_MARKS: readonly WorkloadFactory[] = [
  strictTransactions,
  opaqueTransactions,
  writers,
  replays,
  sources,
  routes,
  keyedWrites,
  keyedAcceptance,
];

export interface Outcome {
  readonly violations: readonly string[];
  /** How often each fault and rare path occurred. */
  readonly paths: ReadonlyMap<string, number>;
  /** Of everything that clients saw. A seed always gives the same one. */
  readonly digest: string;
}

/** One run: a storm of work and faults, a calm in which all must finish, and the checks. */
export async function simulate(options: WorldOptions): Promise<Outcome> {
  const world = new World(options);
  const { clock, random } = world;
  const workloads = workloadsOf(world, options.marks).map((create) => create(world));
  for (let place = random.between(2, 3); place > 0; place--) world.startNode(place - 1);

  let running = true;
  const clients = Promise.all([injectFaults(world), ...workloads.map((workload) => workload.run())]);
  clients
    .catch((error: unknown) => world.violation(`a client threw: ${String(error)}`))
    .finally(() => (running = false));
  await clock.advance(STORM_MS);
  world.stormy = false;

  if (!(await clock.runUntil(() => !running, PROGRESS_MS)))
    world.violation("no progress: a client is still waiting");
  await clock.advance(STRAGGLERS_MS);
  const settled = (): boolean =>
    isDrained(world) && workloads.every((workload) => workload.settled?.() ?? true);
  if (!(await clock.runUntil(settled, PROGRESS_MS))) world.violation(`no progress: ${describeNodes(world)}`);
  if (world.violations.length === 0) await clock.settle(check(world, workloads));

  for (const { actor } of world.allNodes) {
    const { ghosts, verifications, duplicates, conflicts } = actor.report().counters;
    const paths = { ghost: ghosts, verification: verifications, duplicate: duplicates, conflict: conflicts };
    for (const [path, times] of Object.entries(paths)) world.reached(path, times);
  }
  return { violations: world.violations, paths: world.paths, digest: world.digest };
}

function workloadsOf({ random, hasEffects }: World, marks: boolean): WorkloadFactory[] {
  const optional = [...AT_TIMES, ...(marks ? WITH_MARKS : [])];
  // Effects are work enough for a seed, so few others run beside them.
  if (hasEffects) return [effects, ...[...ALWAYS, ...optional].filter(() => random.chance(0.05))];
  return [...ALWAYS, ...optional.filter(() => random.chance(0.5))];
}

function isDrained({ cluster, nodes }: World): boolean {
  const partitions = cluster.topics.get(TOPIC)?.partitions;
  if (!partitions?.every(({ end }, partition) => cluster.committedOffset(GROUP, TOPIC, partition) === end))
    return false;
  return nodes.every(({ actor }) => {
    const { queue, actors } = actor.report();
    return queue.operations + queue.bytes + queue.logged + actors.busy === 0;
  });
}

function describeNodes({ nodes }: World): string {
  return JSON.stringify(
    nodes.map(({ actor, storeLog }) => ({
      ...actor.report(),
      partitions: storeLog.report().partitions,
      effects: storeLog.effects?.report(),
    })),
  );
}

async function check(world: World, workloads: readonly Workload[]): Promise<void> {
  const records = world.history.loggedRecords();
  for (const key of KEYS) {
    if (!(await readKey(world, key))) world.violation(`${key} cannot be read after the faults`);
    const absent = world.history.observations.at(-1)?.ids === undefined;
    if (absent && world.store.peek(addressOfKey(key)))
      world.violation(`${key} reads as absent, and is still stored`);
    checkKey(world, key, records);
  }
  for (const workload of workloads) await workload.check?.();
}
