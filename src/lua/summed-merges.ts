import * as Bson from "../model/codec/bson-types.js";
import { BsonWalker, int32At, int64At } from "../model/codec/bson-walker.js";
import { ByteWriter, copyOf } from "../model/codec/byte-writer.js";
import { reused } from "../model/codec/reused.js";
import type { Document } from "../model/document.js";
import type { MergeSeries } from "./merger.js";

/** Summing is not counted against a slice of the thread, so it is kept short. */
const MAX_SUMMED = 2000;
/** So many values of this size cannot add up to more than a double counts exactly. */
const MAX_TERM = Math.floor(Number.MAX_SAFE_INTEGER / MAX_SUMMED);

const out = reused(new ByteWriter());

interface Field {
  readonly start: number;
  readonly valueStart: number;
  readonly end: number;
  readonly isSummed: boolean;
  sum: number;
  /** Of the document in hand, until all of it has been found fit. */
  term: number;
}

/**
 * One document for the Merges of a series from `from` on, as far as they differ only in the integers that their program
 * sums. Their marks have been checked one by one, so this changes only how often Lua runs.
 */
export function sumMerges(
  series: MergeSeries,
  from: number,
): { incoming: Document; count: number } | undefined {
  const { sums } = series.program;
  const last = Math.min(series.length, from + MAX_SUMMED);
  if (!sums || last - from < 2) return undefined;
  const borrowed = series.incomingAt(from);
  const first = copyOf(borrowed, 0, int32At(borrowed, 0));
  const fields: Field[] = [];
  for (const element = new BsonWalker(first); element.next();) {
    const { start, valueStart, end } = element;
    fields.push({
      start,
      valueStart,
      end,
      isSummed: sums.some((name) => element.nameIs(name)),
      sum: 0,
      term: 0,
    });
  }
  let count = 0;
  while (from + count < last && readTerms(series.incomingAt(from + count), first, fields)) {
    for (const field of fields) field.sum += field.term;
    count++;
  }
  if (count < 2) return undefined;

  const start = out.open();
  for (const field of fields) {
    if (field.isSummed) out.byte(Bson.INT64);
    out.copy(first, field.start + Number(field.isSummed), field.isSummed ? field.valueStart : field.end);
    if (field.isSummed) out.int64(field.sum);
  }
  out.close(start);
  return { incoming: out.take(), count };
}

/** False unless the document has the first one's fields, with small integers where they are summed. */
function readTerms(document: Document, first: Document, fields: readonly Field[]): boolean {
  let at = 4;
  for (const field of fields) {
    const type = document[at];
    const [from, to] = field.isSummed ? [field.start + 1, field.valueStart] : [field.start, field.end];
    at += Number(field.isSummed);
    for (let own = from; own < to; own++) if (document[at++] !== first[own]) return false;
    if (!field.isSummed) continue;
    if (type !== Bson.INT32 && type !== Bson.INT64) return false;
    field.term = type === Bson.INT32 ? int32At(document, at) : Number(int64At(document, at));
    if (Math.abs(field.term) > MAX_TERM) return false;
    at += type === Bson.INT32 ? 4 : 8;
  }
  return document[at] === 0;
}
