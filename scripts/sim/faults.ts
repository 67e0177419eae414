import { sleep } from "../../src/model/environment.js";
import { GROUP, TOPIC, type World } from "./world.js";

type Fault = (world: World, place: number) => Promise<void> | void;

/** It restarts every node in turn, so it begins only when no other fault is under way. */
const ROLLING = "rolling deploy";

async function crash(world: World, place: number): Promise<void> {
  world.nodes[place]?.crash();
  await world.pause(500);
  world.startNode(place);
}

async function restart(world: World, place: number): Promise<void> {
  const node = world.nodes[place];
  await node?.call(({ storeLog, actor }) => storeLog.stop().then(() => actor.stop()));
  node?.crash();
  world.startNode(place);
}

function replace(world: World, place: number): Promise<void> {
  return world.random.pick([crash, restart])(world, place);
}

const FAULTS: Record<string, Fault> = {
  crash,
  restart,

  reconfigure(world, place) {
    world.configuration++;
    return replace(world, place);
  },

  "roll back"(world, place) {
    world.configuration = Math.max(0, world.configuration - 1);
    return replace(world, place);
  },

  async [ROLLING](world) {
    world.configuration++;
    for (const place of world.nodes.keys()) await replace(world, place);
  },

  /** Past its session timeout, so that it wakes as a stale member. */
  async freeze(world, place) {
    const node = world.nodes[place];
    if (!node) return;
    node.clock.freeze();
    await world.pause(100);
    node.log.expel();
    node.expelled = true;
    await world.pause(2500);
    node.clock.thaw();
    await world.pause(800);
    node.log.rejoin();
    node.expelled = false;
  },

  rebalance(world) {
    world.cluster.rebalance(GROUP);
  },

  outage(world) {
    world.network.outageEndsMs = world.clock.elapsedMs() + world.random.between(50, 1500);
  },

  /** An operator moves the group back. Only marks make that harmless. */
  rewind({ cluster, random, logSettings, storeSettings }) {
    const partition = random.between(0, logSettings.partitions - 1);
    const committed = cluster.committedOffset(GROUP, TOPIC, partition);
    if (committed === undefined || !storeSettings.exactlyOnce) return;
    cluster.rebalance(GROUP);
    cluster.setCommittedOffset(GROUP, TOPIC, partition, random.between(0, committed));
  },
};

/** Injects some of the kinds of fault until the storm ends, and resolves once each has healed. */
export async function injectFaults(world: World): Promise<void> {
  const { random, network } = world;
  const chosen = Object.entries(FAULTS).filter(([name]) => random.chance(name === "freeze" ? 0.85 : 0.6));
  const healing = new Map<number, Promise<void>>();
  network.faultRate = random.pick([0, 0.02, 0.06, 0.15]);
  await world.whileStormy(random.pick([300, 1200]), () => {
    const place = random.between(0, world.nodes.length - 1);
    if (chosen.length === 0 || healing.has(place)) return;
    const [name, fault] = random.pick(chosen);
    if (name === ROLLING && healing.size > 0) return;
    world.record(`fault: ${name}, at place ${place}`);
    world.reached(`fault ${name}`);
    const healed = sleep(world.clock, 0).then(() => fault(world, place));
    for (const struck of name === ROLLING ? world.nodes.keys() : [place])
      healing.set(
        struck,
        healed.then(() => void healing.delete(struck)),
      );
  });
  network.faultRate = 0;
  await Promise.all(healing.values());
  world.healing = false;
}
