// Only a partition's holder may commit its offset. So a seek leaves an order in each partition's row, as a resume does,
// and then changes the source's switch, on which every holder looks at its row. It does so under a pause: a seek that is
// cut short then leaves the source paused, rather than running with some partitions moved.

import { Failure, invalid, unavailable } from "../../model/failure.js";
import type { TopicPoint } from "../../model/topic-point.js";
import { stopAt } from "../consumer/partition-registry.js";
import { nextGeneration, standingOf } from "../consumer/partition-standing.js";
import { offsetsAt } from "../topics/offsets-at.js";
import type { Setting } from "../topics/switchboard.js";
import type { SourceControl } from "../consumer/source-control.js";

const WRITE_TRIES = 5;

export interface SeekOrder {
  /** A point, or offsets by partition. */
  readonly to: TopicPoint | ReadonlyMap<number, number>;
  /** With a point, moves only this one. */
  readonly partition?: number | undefined;
  /** Starts a new generation, so that no mark skips a record. */
  readonly again: boolean;
}

export interface Move {
  readonly partition: number;
  readonly from: number;
  readonly to: number;
  readonly end: number;
}

/** What the order would do as things stand, or why it cannot be given. It changes nothing. */
export async function planSeek(
  { consumer: { context }, name }: SourceControl,
  order: SeekOrder,
): Promise<Move[] | Failure> {
  const { log, topic } = context.consumed;
  const { to, partition: only } = order;
  const offsets = isPoint(to) ? await offsetsAt(log, topic, to) : to;
  if (offsets instanceof Failure) return offsets;
  const chosen = [...offsets.entries()].filter(([partition]) => partition === (only ?? partition));
  if (chosen.length === 0) return invalid(`Topic ${topic} has no partition ${only}.`);

  const plan = async ([partition, offset]: [number, number]): Promise<Move | Failure> => {
    const standing = await standingOf(context, partition);
    if (standing instanceof Failure)
      return standing.code === "NOT_FOUND" ? invalid(standing.message) : standing;
    const { registered, committed, watermarks } = standing;
    const { start, end } = watermarks;
    if (offset < start || offset > end)
      return invalid(
        `Offset ${offset} is outside partition ${partition} of ${topic}. Give one from ${start} to ${end}.`,
      );
    if (!registered)
      return new Failure(
        "CONFLICT",
        `No worker has begun on partition ${partition} yet. sources.${name}.start says where one will.`,
      );
    const { resume_at: ordered } = registered.registration;
    const stop =
      ordered === undefined ? (registered.registration.stop ?? stopAt(committed, watermarks)) : undefined;
    if (stop && !order.again)
      return new Failure(
        "CONFLICT",
        `Partition ${partition} has stopped, which \`sluice partition resume\` mends. ${stop.message}`,
      );
    return { partition, from: ordered ?? committed ?? start, to: offset, end };
  };
  const moves = await Promise.all(chosen.map(plan));
  return moves.find((move) => move instanceof Failure) ?? (moves as Move[]);
}

/** Leaves the source paused or running, as it was. The moves are counted from where the partitions came to rest. */
export async function seek(source: SourceControl, order: SeekOrder): Promise<Move[] | Failure> {
  const checked = await planSeek(source, order);
  if (checked instanceof Failure) return checked;
  const before = await source.switch.read();
  if (before instanceof Failure) return before;
  const paused = await source.pause();
  if (paused instanceof Failure) return paused;
  await source.untilResting(paused);
  // The source ran on until it came to rest, so the end of the topic that was found before may lie behind it now.
  const moves = await planSeek(source, order);
  const outcome =
    moves instanceof Failure
      ? moves
      : await move(source, paused, moves, order.again, {
          paused_at_ms: before.paused_at_ms,
          rebuild: undefined,
        });
  return outcome instanceof Failure ? cutShort("seek", outcome) : moves;
}

export function cutShort(what: string, { code, message, retryable }: Failure): Failure {
  return new Failure(
    code,
    `The ${what} was cut short, and may have left the source paused. Ask again. ${message}`,
    retryable,
  );
}

/**
 * Gives the orders, and then changes the switch so that the holders obey. A holder that runs does not read its row, so an
 * order given after a resume would lie there and move the source at some later restart. So none is given unless `paused`
 * still stands, and the source is paused again if it was resumed while they were written.
 */
export async function move(
  source: SourceControl,
  paused: Setting,
  moves: readonly Move[],
  again: boolean,
  changes: Omit<Setting, "edition">,
): Promise<Setting | Failure> {
  const claimed = await source.switch.change(paused, {});
  if (claimed instanceof Failure) return claimed;
  const moved = (await orderMoves(source, moves, again)) ?? (await source.switch.change(claimed, changes));
  if (moved instanceof Failure) await source.pause();
  return moved;
}

async function orderMoves(
  source: SourceControl,
  moves: readonly Move[],
  again: boolean,
): Promise<Failure | undefined> {
  const { context } = source.consumer;
  const write = async ({ partition, from, to }: Move): Promise<Failure | undefined> => {
    for (let tries = 0; tries < WRITE_TRIES; tries++) {
      const standing = await standingOf(context, partition);
      if (standing instanceof Failure) return standing;
      const old = standing.registered?.registration;
      const registration =
        again || !old
          ? nextGeneration(context, standing, to)
          : { ...old, read_from: to > from ? Math.max(to, old.read_from) : old.read_from };
      const written = await standing.registry.write({ ...registration, resume_at: to }, standing.registered);
      if (written !== false) return written === true ? undefined : written;
    }
    return unavailable(`Others keep changing the row of partition ${partition}.`);
  };
  return (await Promise.all(moves.map(write))).find(Boolean);
}

function isPoint(to: SeekOrder["to"]): to is TopicPoint {
  return !(to instanceof Map);
}
