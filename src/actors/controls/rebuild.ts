// A rebuild applies a source's whole topic again under a new generation, whose records no mark skips. That is right only
// where the earlier results are gone, and stay gone. So the paths are found empty while every partition rests, and the
// source runs again only once all that still speaks of the earlier run has been put back: its offsets, its stream time
// and its open dead letters. Until that last step it can be cut short and asked for again.

import { Failure, invalid, unavailable } from "../../model/failure.js";
import { removeRows } from "../../storage/row-table.js";
import { positionText } from "../dead-letters/dead-letter-reader.js";
import type { StoreLog } from "../log/store-log.js";
import type { Caller } from "../ports/store-port.js";
import { progressKey } from "../topics/progress-rows.js";
import { cutShort, type Move, move, planSeek } from "./seek.js";
import type { SourceControl } from "../consumer/source-control.js";

export interface RebuildOrder {
  /** Why the source's results are not known to be gone. */
  obstacle(): Promise<Failure | undefined>;
  /** Goes ahead though the topic no longer begins at offset 0. */
  readonly partial: boolean;
  readonly caller: Caller;
}

export interface Rebuilding {
  readonly moves: readonly Move[];
  readonly dismissedLetters: number;
}

const NOT_RESTING = unavailable(
  "Some partition has not come to rest: it has records in flight, or no worker. See `sluice partition list`.",
);

export async function rebuild(
  log: StoreLog,
  source: SourceControl,
  order: RebuildOrder,
): Promise<Rebuilding | Failure> {
  const checked = await plan(source, order);
  if (checked instanceof Failure) return checked;
  const before = await source.switch.read();
  if (before instanceof Failure) return before;
  const paused = await source.pause();
  if (paused instanceof Failure) return paused;
  const moves = (await source.untilResting(paused))
    ? ((await refuseReplays(log, source)) ?? (await plan(source, order)))
    : NOT_RESTING;
  if (moves instanceof Failure) {
    if (before.paused_at_ms === undefined) await source.switch.change(paused, { paused_at_ms: undefined });
    return moves;
  }

  const moved = await move(source, paused, moves, true, {});
  if (moved instanceof Failure) return cutShort("rebuild", moved);
  const failure = (await source.untilResting(moved)) ? await rewindTime(log, source, moves) : NOT_RESTING;
  if (failure) return cutShort("rebuild", failure);
  // Their records are about to be tried again, so a replay would apply them twice.
  const letters = await log.dismiss(
    { filter: { origin: "source", name: source.name, status: "open" } },
    order.caller,
  );
  const ranges = moves.map(({ to, end }) => ({ start: to, end }));
  const resumed =
    letters.failure ??
    (order.caller.left ? unavailable("Its caller left.") : undefined) ??
    (await source.switch.change(moved, { paused_at_ms: undefined, rebuild: ranges }));
  return resumed instanceof Failure
    ? cutShort("rebuild", resumed)
    : { moves, dismissedLetters: letters.done };
}

async function plan(source: SourceControl, order: RebuildOrder): Promise<Move[] | Failure> {
  const moves = (await order.obstacle()) ?? (await planSeek(source, { to: "earliest", again: true }));
  if (moves instanceof Failure || order.partial) return moves;
  const trimmed = moves.find(({ to }) => to > 0);
  if (!trimmed) return moves;
  return invalid(
    `Partition ${trimmed.partition} begins at offset ${trimmed.to}, so the results would lack its earlier records. ` +
      "To rebuild from what is left, say --partial.",
  );
}

/** A replay goes through the Log, which a pause does not hold. Once it is applied, the path shows it. */
async function refuseReplays(log: StoreLog, { name }: SourceControl): Promise<Failure | undefined> {
  for await (const step of log.deadLetters.walk({ origin: "source", name, status: "replaying" }, undefined)) {
    if (step instanceof Failure) return step;
    if (step.letter)
      return new Failure(
        "CONFLICT",
        `The dead letter ${positionText(step.letter.position)} is being replayed, and a rebuild would apply its ` +
          `record a second time. Run \`sluice flush ${log.name}\`, empty the path, and ask again.`,
      );
  }
  return undefined;
}

/** Otherwise every timer that the records set would be overdue at once. The offsets are back, so the source has lag. */
async function rewindTime(
  log: StoreLog,
  { name, consumer }: SourceControl,
  moves: readonly Move[],
): Promise<Failure | undefined> {
  const { consumed, store } = consumer.context;
  if (!consumed.time || !log.effects) return undefined;
  const keys = moves.map(({ partition }) => progressKey(name, partition));
  return (await removeRows(store.store.rows, "effects", keys)) ?? log.effects.times.rewind(name);
}
