import { sleep } from "../../model/environment.js";
import { Failure, invalid } from "../../model/failure.js";
import { type Stop, stopAt } from "./partition-registry.js";
import { nextGeneration, type Standing, standingOf } from "./partition-standing.js";
import type { TopicConsumer } from "./topic-consumer.js";
import { stopByWitness } from "./witness.js";

const CONFIRM_POLL_MS = 100;
const CONFIRM_POLLS = 30;

export interface ResumeOrder {
  readonly partition: number;
  readonly offset?: number | undefined;
  readonly newGeneration: boolean;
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
  const offset = offsetFor(order, replaced ?? stop, standing);
  if (offset instanceof Failure) return offset;

  const old = registered.registration;
  const skips = offset > (committed ?? 0);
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

function offsetFor(order: ResumeOrder, stop: Stop, { committed, watermarks }: Standing): number | Failure {
  const { start, end } = watermarks;
  const undecided = stop.cause === "no_committed_offset" && order.offset === undefined;
  const replaced = stop.cause === "past_the_end" || stop.cause === "other_records";
  if (!order.newGeneration && (undecided || replaced)) return invalid(stop.message);
  const offset = order.offset ?? (order.newGeneration ? start : Math.max(start, committed ?? start));
  if (offset < start || offset > end) {
    return invalid(`Offset ${offset} is outside the partition. Give one from ${start} to ${end}.`);
  }
  return offset;
}
