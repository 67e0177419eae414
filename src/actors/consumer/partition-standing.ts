import type { Watermarks } from "../../mailboxes/log.js";
import { Failure, unavailable } from "../../model/failure.js";
import type { ConsumerContext } from "./consumer-context.js";
import { PartitionRegistry, type Registered, type Registration } from "./partition-registry.js";

const SOURCE_RANDOM_BYTES = 6;

/** What the Store and the Log say of one partition. */
export interface Standing {
  readonly registry: PartitionRegistry;
  readonly registered: Registered | undefined;
  readonly partitions: number;
  readonly committed: number | undefined;
  readonly watermarks: Watermarks;
}

export async function standingOf(context: ConsumerContext, partition: number): Promise<Standing | Failure> {
  const { view, store, consumed } = context;
  const { topic, group } = consumed;
  const info = await view.describe();
  if (info instanceof Failure) return info;
  const { cluster, partitions } = info;
  if (partition >= partitions) {
    return new Failure("NOT_FOUND", `Topic ${topic} has no partition ${partition}: it has ${partitions}.`);
  }
  // The order matters: an offset is committed before its row is written, and is never past the end.
  const registry = new PartitionRegistry(store.store.rows, { cluster, group, topic, partition });
  const registered = await registry.read();
  if (registered instanceof Failure) return registered;
  const committed = await view.committed();
  if (committed instanceof Failure) return committed;
  const watermarks = await watermarksOf(context, partition);
  if (watermarks instanceof Failure) return watermarks;
  return { registry, registered, partitions, committed: committed[partition], watermarks };
}

export async function watermarksOf(
  { view, consumed: { topic } }: ConsumerContext,
  partition: number,
): Promise<Watermarks | Failure> {
  const all = await view.watermarks();
  if (all instanceof Failure) return all;
  return all[partition] ?? unavailable(`The Log does not yet know partition ${partition} of ${topic}.`);
}

/** A generation whose marks have a name that no document has seen. */
export function nextGeneration(context: ConsumerContext, standing: Standing, readFrom: number): Registration {
  const { clock, random } = context.environment;
  return {
    generation: (standing.registered?.registration.generation ?? 0) + 1,
    source: standing.registry.markName(random.bytes(SOURCE_RANDOM_BYTES)),
    since_ms: clock.nowMs(),
    read_from: readFrom,
  };
}
