import { documentFromJson } from "../model/codec/json-reader.js";
import type { Dialect, Document } from "../model/document.js";
import { Failure } from "../model/failure.js";
import { type Difference, differences } from "./differences.js";
import { TestFault } from "./test-fault.js";

/** The user's data within a result, an event, a message or a letter. It is compared whole. */
const DATA = /^(document|value|key|(failure\.)?details)[.[]/;
const ITEM = /\[\d+\]$/;

export function documentOf(json: string, dialect: Dialect, subject: string): Document {
  const document = documentFromJson(json, dialect);
  if (document instanceof Failure) throw new TestFault(`${subject}: ${document.message}`);
  return document;
}

/** Puts the subject before each field. */
export function about(subject: string, found: readonly Difference[]): Difference[] {
  return found.map((difference) => ({ ...difference, field: `${subject} ${difference.field}` }));
}

/** A field that only the actual document has, as opposed to one item too many in an array. */
export function isUnnamed({ field, expected }: Difference): boolean {
  return expected === undefined && !ITEM.test(field);
}

/** Of something that Sluice reports, a case names only the members that it cares for, and only a part of a message. */
export function mismatches(
  expected: string,
  actual: string,
  dialect: Dialect,
  subject: string,
): Difference[] {
  const [want, got] = [documentOf(expected, dialect, subject), documentOf(actual, dialect, subject)];
  return differences(want, got, dialect, "any width").filter((difference) => {
    const { field, expected = "", actual = "" } = difference;
    if (DATA.test(field) && field !== "document._id") return true;
    const isMessage = /(^|\.)message$/.test(field) && expected.startsWith('"') && actual.startsWith('"');
    return !isUnnamed(difference) && !(isMessage && actual.includes(expected.slice(1, -1)));
  });
}

/**
 * Pairs what a case lists with what happened, and tells what differs and what is left over on either side. Items of one
 * `lane` must come in the order listed. The order between lanes, and of items that have none, does not count.
 */
export function listMismatches(
  subject: string,
  expected: readonly string[],
  actual: readonly string[],
  dialect: Dialect,
  laneOf: (item: string) => string | undefined,
): Difference[] {
  const differ = (want: number, got: number): Difference[] =>
    mismatches(expected[want] ?? "", actual[got] ?? "", dialect, `${subject}[${want}]`);
  const lanes = actual.map(laneOf);
  const unpaired = new Set(actual.keys());
  const pairs = new Map<number, number>();
  const pair = (want: number, fits: (got: number) => boolean): void => {
    const got = pairs.has(want) ? undefined : [...unpaired].find(fits);
    if (got !== undefined && unpaired.delete(got)) pairs.set(want, got);
  };
  const wanted = expected.map((item, at) => ({ at, lane: laneOf(item), length: item.length }));
  for (const { at, lane } of wanted) if (lane !== undefined) pair(at, (got) => lanes[got] === lane);
  // The most exacting first, so that a vaguer one does not take the only item that fits it.
  for (const { at, lane } of wanted.toSorted((a, b) => b.length - a.length))
    if (lane === undefined) pair(at, (got) => differ(at, got).length === 0);
  for (const { at } of wanted) pair(at, () => true);
  return [
    ...expected.flatMap((item, at) => {
      const [field, got] = [`${subject}[${at}]`, pairs.get(at)];
      return got === undefined ? { field, expected: item } : about(field, differ(at, got));
    }),
    ...[...unpaired].map((got) => ({ field: subject, actual: actual[got] })),
  ];
}
