import { placeOf } from "./check-log.js";
import { groupBy, type SourceHistory, type Violation } from "./history.js";

/** Whichever definition took it, each record of the source's topic is in one document or is a dead letter. */
export function checkSource({ records, deadLetters, stored }: SourceHistory): Violation[] {
  const lettered = new Set(deadLetters.map(placeOf));
  // A producer that tries again can put one id into the topic twice, and then both count.
  const owed = groupBy(
    records.filter((record) => !lettered.has(placeOf(record))),
    ({ id }) => id,
  );
  const applied = groupBy(
    Object.entries(stored).flatMap(([key, ids]) => ids.map((id) => ({ key, id }))),
    ({ id }) => id,
  );
  return [...new Set([...owed.keys(), ...applied.keys()])].flatMap((id): Violation[] => {
    const due = owed.get(id)?.length ?? 0;
    const keys = applied.get(id)?.map(({ key }) => key) ?? [];
    if (keys.length === due) return [];
    const kind = keys.length < due ? "lost" : due === 0 ? "unexpected" : "doubled";
    const detail = `the source's ${id} is stored ${keys.length} times, for ${due} records without a dead letter`;
    return [{ kind, key: keys.join(" and "), detail }];
  });
}
