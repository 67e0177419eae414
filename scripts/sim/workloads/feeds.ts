import { FeedJournal } from "../../../src/actors/feeds/feed-journal.js";
import type { Destination } from "../../../src/actors/feeds/feed-settings.js";
import { Feed, QUIET_AUDIT_MS } from "../../../src/actors/feeds/feed.js";
import { StoreActor } from "../../../src/actors/store/store-actor.js";
import { sleep } from "../../../src/model/environment.js";
import { LIKE_MONGODB, LIKE_SEARCH, MemoryStore } from "../../../test/fakes/memory-store.js";
import type { SimNode } from "../node.js";
import { addressOfKey, idsOf, PATH, type Ids } from "../operations.js";
import type { Workload } from "../workload.js";
import type { World } from "../world.js";
import { KEYS, readKey } from "./documents.js";

const TOPIC = "events";
/** Longer than a reply can be late, as it is against a real Store's timeout. */
const GRACE_MS = 7000;

/** A feed to a topic or to another Store. Once writes stop, it must end on what the Store holds. */
export function feeds(world: World): Workload {
  const { random, lua } = world;
  const copy = random.chance(0.4) ? new MemoryStore(random.pick([LIKE_MONGODB, LIKE_SEARCH])) : undefined;
  const where = random.chance(0.3) ? "#doc.ids % 3 ~= 0" : undefined;
  const watch = random.chance(0.3) ? [{ name: "ids", expression: "doc.ids" }] : undefined;
  const topic = { name: TOPIC, partitions: random.between(1, 3), replicationFactor: 1 };
  const shared = {
    name: "feed",
    path: PATH,
    projection: { where },
    watch,
    maxOutstanding: Infinity,
    graceMs: GRACE_MS,
  };
  const timing = { delayMs: random.pick([100, 700]), markers: random.chance(0.5) };
  const all: Feed[] = [];

  const destinationOn = ({ log, clock, environment }: SimNode): Destination => {
    if (!copy) return { kind: "topic", log, topic, format: { keyEncoding: "string", valueEncoding: "json" } };
    const store = world.network.connect(copy, clock, () => undefined);
    const actor = new StoreActor({
      name: "db",
      store,
      merger: lua,
      environment,
      settings: world.storeSettings,
    });
    return { kind: "store", storeName: actor.name, store: actor, path: PATH };
  };
  world.equip.push((node) => {
    const { actor: store, storeLog, environment } = node;
    const journal = new FeedJournal(store.store.rows, environment);
    const settings = { ...shared, ...timing, destination: destinationOn(node) };
    // A node that has not reached the Log files its rows by a count that may be wrong.
    const configuredPartitions = random.between(1, 4);
    const feed = new Feed({
      settings,
      store,
      storeLog,
      journal,
      projector: lua,
      environment,
      configuredPartitions,
    });
    store.follow(journal);
    feed.start();
    all.push(feed);
  });

  const lastOf = (key: string): Ids => {
    if (copy) return idsOf(copy.peek(addressOfKey(key))?.document, copy.traits);
    const events = world.cluster.topics.get(TOPIC)?.partitions.flatMap(({ records }) => records) ?? [];
    const value = events.findLast((event) => event.key?.toString() === key)?.value;
    return value ? (JSON.parse(value.toString()) as { ids: string[] }).ids : undefined;
  };
  const hasRows = (): boolean => world.store.rows.peek("feeds").some(({ key }) => key.startsWith("changes/"));
  return {
    run: () => Promise.resolve(),
    settled: () => !hasRows(),
    async check() {
      // The audit may still find an event that came too late.
      await sleep(world.clock, copy ? 0 : QUIET_AUDIT_MS);
      do await sleep(world.clock, 2500);
      while (hasRows());
      for (const feed of all) world.reached("stale feed event", feed.report().staleEvents);
      for (const key of KEYS) {
        if (world.history.effects.some((effect) => effect.key === key && effect.id.startsWith("outside")))
          continue;
        await readKey(world, key);
        const stored = world.history.observations.at(-1)?.ids;
        const expected = where && stored && stored.length % 3 === 0 ? undefined : stored;
        if (String(lastOf(key)) !== String(expected))
          world.violation(`the feed ends on ${String(lastOf(key))} for ${key}, not ${String(expected)}`);
      }
    },
  };
}
