const TIME =
  /^(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d:\d\d)(?:\.(\d{1,3})0*)?(?:[Zz]|([+-])([01]\d|2[0-3]):?([0-5]\d))$/;

const YEAR_0_MS = -62_167_219_200_000;
const YEAR_10000_MS = 253_402_300_800_000;

/** Milliseconds since 1970. Undefined for a time that does not exist, has no zone, or is finer than that. */
export function parseRfc3339(text: string): number | undefined {
  const match = TIME.exec(text);
  if (match === null) return undefined;
  const [, day = "", time = "", fraction = "", sign, hours = "0", minutes = "0"] = match;
  const utc = `${day}T${time}.${fraction.padEnd(3, "0")}Z`;
  const ms = Date.parse(utc);
  // Date.parse takes 30 February for a day in March.
  if (Number.isNaN(ms) || new Date(ms).getUTCDate() !== Number(day.slice(8))) return undefined;
  return ms - (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

/** As `parseRfc3339`, but it drops what is finer than a millisecond. */
export function parseRfc3339Truncated(text: string): number | undefined {
  return parseRfc3339(text.replace(/(?<=\.\d{3})\d+/, ""));
}

/** Whether the year lies from 0 to 9999. */
export function fitsRfc3339(ms: number | bigint): boolean {
  return ms >= YEAR_0_MS && ms < YEAR_10000_MS;
}

/** In UTC, with a fraction only where there is one. The time must pass `fitsRfc3339`. */
export function formatRfc3339(ms: number): string {
  return new Date(ms).toISOString().replace(".000Z", "Z");
}
