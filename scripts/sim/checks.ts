import type { Effect, LoggedRecord, Observation } from "./history.js";
import { applyPlainly, erases, type Ids } from "./operations.js";
import type { World } from "./world.js";

const show = (ids: Ids): string => (ids ? `[${ids.join(" ")}]` : "absent");

/** Holds everything that was seen of one key to the guarantees. */
export function checkKey(world: World, key: string, allRecords: readonly LoggedRecord[]): void {
  const records = allRecords.filter((record) => record.key === key);
  const direct = world.history.effects.filter((effect) => effect.key === key);
  const reads = world.history.observations.filter((read) => read.key === key);
  const effects = [...direct, ...effectsOf(records)];
  const fail = (message: string): void => world.violation(`${key}: ${message}`);

  for (const { offset, letteredMs, passedMs } of records) {
    if ((letteredMs[0] ?? 0) > passedMs)
      fail(`the offset passed record ${offset} before its dead letter was stored`);
    if (letteredMs.length > 1) world.reached("repeated dead letter");
  }
  for (const read of reads) {
    checkRead(read, effects, fail);
    checkOrder(read, records, fail);
  }
  // Where a failover can undo what a read showed, only the last read must be stable.
  if (!world.rollbacks) checkNoReturn(reads, fail);
  if (direct.length === 0 && !records.some((record) => record.replay)) checkSequence(records, reads, fail);
}

/** A record is applied unless it has a dead letter. Its copies and replays together take effect once. */
function effectsOf(records: readonly LoggedRecord[]): Effect[] {
  return records.flatMap((record) => {
    const copies = record.id === "" ? [record] : records.filter(({ id }) => id === record.id);
    if (copies[0] !== record) return [];
    const applied = copies.find(({ letteredMs }) => letteredMs.length === 0);
    const outcome = applied ? "applied" : "refused";
    return { ...record, outcome, startMs: record.appendedMs, endMs: (applied ?? record).passedMs };
  });
}

function checkRead(read: Observation, effects: readonly Effect[], fail: (message: string) => void): void {
  const ids = read.ids ?? [];
  const erasers = effects.filter((effect) => erases(effect) && effect.outcome !== "refused");
  const byId = new Map(effects.map((effect) => [effect.id, effect]));
  const at = `the read at ${read.startMs.toFixed(1)}, ${show(read.ids)},`;
  let latestStartMs = 0;
  for (const [index, id] of ids.entries()) {
    const effect = byId.get(id);
    if (ids.indexOf(id) < index) return fail(`doubled update: ${at} holds ${id} twice`);
    if (!effect) return fail(`${at} holds ${id}, which nobody sent`);
    if (effect.outcome === "refused" && read.startMs > effect.endMs)
      return fail(`${at} holds ${id}, which was refused or dead-lettered`);
    if (effect.endMs < latestStartMs) return fail(`${at} holds ${id} after an operation that was sent later`);
    latestStartMs = Math.max(latestStartMs, effect.startMs);
    const after = erasers.find((eraser) => eraser.startMs > effect.endMs && eraser.endMs < read.startMs);
    if (after) return fail(`resurrection: ${at} holds ${id}, which a ${after.kind} had removed`);
  }
  for (const effect of effects) {
    if (effect.outcome !== "applied" || effect.kind === "delete" || effect.endMs >= read.startMs) continue;
    const mayErase = (eraser: Effect): boolean =>
      eraser !== effect && eraser.endMs >= effect.startMs && eraser.startMs <= read.endMs;
    if (!ids.includes(effect.id) && !erasers.some(mayErase))
      return fail(`lost update: ${at} lacks ${effect.id}`);
  }
}

function checkOrder(
  { ids = [] }: Observation,
  records: readonly LoggedRecord[],
  fail: (message: string) => void,
): void {
  const replayed = new Set(records.filter(({ replay }) => replay).map(({ id }) => id));
  const places = ids
    .filter((id) => !replayed.has(id))
    .map((id) => records.findIndex((record) => record.id === id));
  const logged = places.filter((place) => place >= 0);
  if (logged.some((place, index) => place < (logged[index - 1] ?? 0)))
    fail(`${show(ids)} is not in the Log's order`);
}

function checkNoReturn(reads: readonly Observation[], fail: (message: string) => void): void {
  for (const id of new Set(reads.flatMap(({ ids }) => ids ?? []))) {
    const holding = reads.filter(({ ids }) => ids?.includes(id));
    const firstMs = Math.min(...holding.map(({ endMs }) => endMs));
    const lastMs = Math.max(...holding.map(({ startMs }) => startMs));
    const gap = reads.find(
      ({ ids, startMs, endMs }) => !ids?.includes(id) && startMs > firstMs && endMs < lastMs,
    );
    if (gap)
      return fail(`resurrection: ${id} was there, was gone at ${gap.startMs.toFixed(1)}, and came back`);
  }
}

/** Where only the Log writes, every read and every dead letter follows from applying its records one by one. */
function checkSequence(
  records: readonly LoggedRecord[],
  reads: readonly Observation[],
  fail: (message: string) => void,
): void {
  const states: Ids[] = [undefined];
  for (const [index, record] of records.entries()) {
    const copy = record.id !== "" && records.findIndex(({ id }) => id === record.id) < index;
    const next = copy ? states[index] : applyPlainly(states[index], record);
    if ((next === "fails") !== record.letteredMs.length > 0) {
      return fail(
        `record ${record.offset}, ${record.kind} ${record.id}, ${next === "fails" ? "lacks a" : "has a wrong"} dead letter`,
      );
    }
    states.push(next === "fails" ? states[index] : next);
  }
  for (const { ids, startMs } of reads) {
    const passed = records.filter(({ passedMs }) => passedMs < startMs).length;
    if (states.slice(passed).some((state) => show(state) === show(ids))) continue;
    return fail(
      `the read at ${startMs.toFixed(1)} gave ${show(ids)}, but the committed offset was past ${show(states[passed])}`,
    );
  }
}
