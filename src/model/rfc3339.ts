const TIME =
  /^(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d:\d\d)(?:\.(\d{1,3})0*)?(?:[Zz]|([+-])([01]\d|2[0-3]):?([0-5]\d))$/;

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

/** In UTC, with a fraction only where there is one. The year must lie from 0 to 9999. */
export function formatRfc3339(ms: number): string {
  return new Date(ms).toISOString().replace(".000Z", "Z");
}
