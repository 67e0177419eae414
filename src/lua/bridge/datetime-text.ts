import { fitsRfc3339, formatRfc3339 } from "../../model/codec/rfc3339.js";
import type { ByteRange } from "../engines/engine.js";

/** RFC 3339 in UTC with no trailing zero in the fraction, as Sink wrote it. Undefined for a year that has none. */
export function datetimeText(ms: number | bigint): string | undefined {
  if (!fitsRfc3339(ms)) return undefined;
  return formatRfc3339(Number(ms)).replace(/(\.\d*[1-9])0+Z$/, "$1Z");
}

/** A cheap test that rules out nearly every other string. */
export function mayBeDatetime({ bytes, start, end }: ByteRange): boolean {
  return end - start >= 20 && end - start <= 30 && bytes[start + 10] === 0x54 && bytes[end - 1] === 0x5a;
}
