import { sleep } from "../../model/environment.js";
import { Failure, invalid } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import type { ConsumerContext } from "./consumer-context.js";
import { type Registration, type Stop, stopAt } from "./partition-registry.js";
import { nextGeneration, type Standing, standingOf } from "./partition-standing.js";
import type { TopicConsumer } from "./topic-consumer.js";
import { stopByWitness } from "./witness.js";

const CONFIRM_POLL_MS = 100;
const CONFIRM_POLLS = 30;

export interface ResumeOrder {
  readonly partition: number;
  readonly offset?: number | undefined;
  readonly newGeneration: boolean;
  /** The group whose marks and offset this one takes over. */
  readonly continueFrom?: string | undefined;
}

export interface Resumption {
  /** False when no worker has taken the order up yet. It stays in the Store until one does. */
  readonly resumed: boolean;
  readonly offset: number;
  readonly generation: number;
}

/**
 * Leaves an order in the partition's row, so it works from any process, whichever holds the partition. An actor that
 * has `failed` reads no row, and is revived only by the process that holds it.
 */
export async function resumePartition(
  consumer: TopicConsumer,
  order: ResumeOrder,
): Promise<Resumption | Failure> {
  const { context } = consumer;
  const standing = await standingOf(context, order.partition);
  if (standing instanceof Failure) return standing;
  const { registry, registered, committed, watermarks } = standing;
  const replaced = await stopByWitness(context.consumed, order.partition, standing);
  if (replaced instanceof Failure) return replaced;
  const stop = registered && (registered.registration.stop ?? stopAt(committed, watermarks) ?? replaced);
  if (!registered || !stop) {
    if (order.offset === undefined && !order.newGeneration && consumer.revive(order.partition)) {
      const offset = committed ?? watermarks.start;
      const { generation } = registered?.registration ?? nextGeneration(context, standing, offset);
      return { resumed: true, offset, generation };
    }
    return new Failure(
      "CONFLICT",
      `Partition ${order.partition} of ${context.consumed.topic} has not stopped.`,
    );
  }
  const before =
    order.continueFrom === undefined
      ? { registration: registered.registration, committed }
      : await formerGroup(context, standing, order, order.continueFrom);
  if (before instanceof Failure) return before;
  const offset = offsetFor(order, replaced ?? stop, { ...standing, committed: before.committed });
  if (offset instanceof Failure) return offset;

  const old = before.registration;
  const skips = offset > (before.committed ?? 0);
  const registration = order.newGeneration
    ? nextGeneration(context, standing, offset)
    : { ...old, read_from: skips ? Math.max(offset, old.read_from) : old.read_from };
  const written = await registry.write({ ...registration, stop, resume_at: offset }, registered);
  if (written instanceof Failure) return written;
  if (!written) return new Failure("CONFLICT", "The partition's state changed meanwhile. Look again.", true);

  consumer.revive(order.partition);
  let resumed = false;
  for (let poll = 0; poll < CONFIRM_POLLS && !resumed; poll++) {
    await sleep(context.environment.clock, CONFIRM_POLL_MS);
    const row = await registry.read();
    resumed = !(row instanceof Failure) && row?.registration.resume_at === undefined;
  }
  return { resumed, offset, generation: registration.generation };
}

/** Both groups then leave the same marks, so they may even run at once, as in a rolling deploy or its rollback. */
async function formerGroup(
  context: ConsumerContext,
  { registry, registered }: Standing,
  { partition, offset, newGeneration }: ResumeOrder,
  group: string,
): Promise<{ registration: Registration; committed: number | undefined } | Failure> {
  const named = `The group ${quote(group, 255)}`;
  if (newGeneration) return invalid("Either continue from a group or start a new generation, not both.");
  if (registered?.registration.stop?.cause !== "another_group")
    return invalid("Only a partition that has stopped for `another_group` can continue from one.");
  if (context.groupsOnTopic().includes(group))
    return invalid(`${named} is still configured, and two sources must not share their marks.`);
  const former = await registry.ofGroup(group).read();
  if (former instanceof Failure) return former;
  if (!former || former.registration.stop?.cause === "another_group")
    return invalid(`${named} has not read partition ${partition} into this Store from this cluster.`);
  const offsets = await context.consumed.log.committed(group, context.consumed.topic);
  if (offsets instanceof Failure) return offsets;
  const committed = former.registration.resume_at ?? offsets[partition];
  if (committed === undefined && offset === undefined)
    return invalid(`${named} no longer has a committed offset. Give one; marks skip what was applied.`);
  return { registration: former.registration, committed };
}

function offsetFor(order: ResumeOrder, stop: Stop, { committed, watermarks }: Standing): number | Failure {
  const { start, end } = watermarks;
  const undecided =
    (stop.cause === "no_committed_offset" && order.offset === undefined) ||
    (stop.cause === "another_group" && order.continueFrom === undefined);
  const replaced = stop.cause === "past_the_end" || stop.cause === "other_records";
  if (!order.newGeneration && (undecided || replaced)) return invalid(stop.message);
  // Records that retention has removed are passed over only by an operator who has been told of them.
  const next = order.continueFrom === undefined ? Math.max(start, committed ?? start) : (committed ?? start);
  const offset = order.offset ?? (order.newGeneration ? start : next);
  if (offset < start || offset > end) {
    return invalid(`Offset ${offset} is outside the partition. Give one from ${start} to ${end}.`);
  }
  return offset;
}
