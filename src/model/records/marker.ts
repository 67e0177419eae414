import { type Failure, invalid } from "../failure.js";

export const MARKER_HEADER = "sluice-flush";

/** A marker that has been forwarded this often goes no further, so a loop of topics falls quiet. */
export const MAX_MARKER_HOPS = 8;

interface MarkerRecord {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers: Readonly<Record<string, Buffer | undefined>>;
}

/** The header's value counts how often the marker has been forwarded. */
export function markerRecord(hops: number): MarkerRecord & { headers: Record<string, Buffer> } {
  return { key: null, value: Buffer.alloc(0), headers: { [MARKER_HEADER]: Buffer.from(String(hops)) } };
}

/** Undefined when the record is no marker. A header that holds no count stands for 0. */
export function markerHops({ key, value, headers }: MarkerRecord): number | undefined {
  // Command-line producers cannot always tell an empty key or value from none.
  if (key?.length || value?.length || !(MARKER_HEADER in headers)) return undefined;
  const text = headers[MARKER_HEADER]?.toString("latin1") ?? "";
  return /^\d+$/.test(text) ? Math.min(Number(text), MAX_MARKER_HOPS) : 0;
}

/**
 * The downstream partitions to which one upstream partition forwards its markers. When every upstream partition has
 * forwarded one, every downstream partition has had exactly one.
 */
export function markerTargets(partition: number, upstream: number, downstream: number): number[] | Failure {
  if (![upstream, downstream].every((count) => Number.isInteger(count) && count > 0)) {
    return invalid(`Partition counts must be whole numbers above 0, not ${upstream} and ${downstream}.`);
  }
  if (!Number.isInteger(partition) || partition < 0 || partition >= upstream) {
    return invalid(`There is no partition ${partition}: they run from 0 to ${upstream - 1}.`);
  }
  const first = Math.floor((partition * downstream) / upstream);
  const end = Math.floor(((partition + 1) * downstream) / upstream);
  return Array.from({ length: end - first }, (_, index) => first + index);
}
