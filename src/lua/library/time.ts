import { fitsRfc3339, parseRfc3339 } from "../../model/codec/rfc3339.js";
import { quote } from "../../model/quote.js";
import { datetimeText } from "../bridge/datetime-text.js";
import { Misuse } from "./misuse.js";
import { DAY_MS, type Zone } from "./zone.js";

const WEEK_MS = 7 * DAY_MS;
/** 1970 began on a Thursday. */
const FIRST_MONDAY_MS = 4 * DAY_MS;
const UNITS: Readonly<Record<string, number>> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: DAY_MS,
  w: WEEK_MS,
};
const DURATION_PART = /(\d+(?:\.\d+)?) ?(ms|[smhdw])/gy;
const MONTHS = /^([1-9]\d{0,3}) ?(mo|y)$/;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d:\d\d)(?:(:\d\d)(?:(\.\d{1,3})\d*)?)?([Zz]|[+-]\d\d:?\d\d)?)?$/;

export function checkTime(ms: number): number {
  if (!fitsRfc3339(ms)) throw new Misuse(`${ms} is no time in milliseconds within the years 0 to 9999`);
  return ms;
}

/** Text with no offset is local to `zone`. As in Temporal, a repeated time is the first, and a skipped one moves on. */
export function parseTime(text: string, zone: Zone): number {
  const [, day, time = "00:00", seconds = ":00", fraction = "", offset] = TIME.exec(text) ?? [];
  const ms =
    day === undefined ? undefined : parseRfc3339(`${day}T${time}${seconds}${fraction}${offset ?? "Z"}`);
  if (ms === undefined)
    throw new Misuse(`${quote(text)} is no time; write one such as "2026-08-30T09:08:07Z"`);
  return checkTime(offset === undefined ? (zone.instantsOf(ms)[0] ?? ms - zone.offsetAt(ms - DAY_MS)) : ms);
}

export function parseDuration(text: string): number {
  let [ms, length] = [0, 0];
  for (const [part, amount, unit = ""] of text.matchAll(DURATION_PART)) {
    ms += Number(amount) * (UNITS[unit] ?? NaN);
    length += part.length;
  }
  if (length > 0 && length === text.length && ms <= Number.MAX_SAFE_INTEGER) return Math.round(ms);
  throw new Misuse(`${quote(text)} is no duration; write one such as "250ms", "30m", "1h30m", "7d" or "2w"`);
}

/** The start of the window that holds `ms`. Windows are counted on the zone's clocks from 1970, weeks from a Monday. */
export function floorTime(ms: number, size: string | number, zone: Zone): number {
  const local = ms + zone.offsetAt(ms);
  const [, count, unit] = (typeof size === "string" && MONTHS.exec(size)) || [];
  let start: number;
  let isWholeDays = true;
  if (count === undefined) {
    const length = typeof size === "string" ? parseDuration(size) : size;
    if (length < 1) throw new Misuse("a window must be at least 1ms long");
    start = floorTo(local, length, typeof size === "string" && size.endsWith("w") ? FIRST_MONDAY_MS : 0);
    isWholeDays = length % DAY_MS === 0;
  } else {
    const date = new Date(local);
    const month = (date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth();
    start = Date.UTC(1970, floorTo(month, Number(count) * (unit === "y" ? 12 : 1), 0));
  }
  const instants = zone.instantsOf(checkTime(start));
  // An hour that the clocks repeat is two windows, but a day whose midnight they repeat is one.
  return (isWholeDays ? instants[0] : instants.findLast((instant) => instant <= ms)) ?? zone.jumpOver(start);
}

function floorTo(value: number, step: number, origin: number): number {
  return Math.floor((value - origin) / step) * step + origin;
}

/** Where each code of a pattern lies in `2026-08-30T09:08:07.650Z`. */
const FIELDS: Readonly<Record<string, readonly [number, number]>> = {
  Y: [0, 4],
  m: [5, 7],
  d: [8, 10],
  F: [0, 10],
  H: [11, 13],
  M: [14, 16],
  S: [17, 19],
  T: [11, 19],
  L: [20, 23],
};

/** With no pattern it is RFC 3339, spelt in UTC as a stored datetime is. */
export function formatTime(ms: number, pattern: string | undefined, zone: Zone): string {
  const offset = zone.offsetAt(ms);
  // RFC 3339 cannot spell the seconds that some offsets had before 1972.
  const minutes = Math.trunc(offset / 60_000);
  const offsetText = (minutes < 0 ? "-" : "+") + new Date(Math.abs(offset)).toISOString().slice(11, 16);
  if (pattern === undefined) {
    const text = datetimeText(checkTime(ms + minutes * 60_000)) ?? "";
    return minutes === 0 ? text : text.replace("Z", offsetText);
  }
  const date = new Date(checkTime(ms + offset));
  const iso = date.toISOString();
  return pattern.replace(/%(.?)/gsu, (whole, code: string) => {
    const field = FIELDS[code];
    if (field !== undefined) return iso.slice(...field);
    if (code === "u") return String(date.getUTCDay() || 7);
    if (code === "z") return offsetText.replace(":", "");
    if (code === "%") return code;
    throw new Misuse(
      `the pattern has ${quote(whole)}; the codes are %Y %m %d %F %H %M %S %T %L %u %z and %%`,
    );
  });
}
