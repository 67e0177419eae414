import { quote } from "../../model/quote.js";
import { Misuse } from "./misuse.js";

export const DAY_MS = 86_400_000;
const KEPT_DAYS = 256;
const OFFSET = /GMT(?:([+−-])(\d\d):(\d\d)(?::(\d\d))?)?/;

/** By lower-case name, of which there are some 600. */
const zones = new Map<string, Zone>();

/** A time zone. A **local** time is what its clocks show, counted in milliseconds as if that were UTC. */
export class Zone {
  static readonly UTC = new Zone(undefined);
  readonly #format: Intl.DateTimeFormat | undefined;
  /** The offset at the start of each UTC day that was asked about. Asking Intl takes microseconds. */
  readonly #offsets = new Map<number, number>();

  private constructor(format: Intl.DateTimeFormat | undefined) {
    this.#format = format;
  }

  static named(name: string): Zone {
    const key = name.toLowerCase();
    let zone = key === "utc" ? Zone.UTC : zones.get(key);
    if (zone !== undefined) return zone;
    try {
      // Only some versions of Node take an offset for a name, and every worker must agree.
      if (!/^[a-z]/.test(key)) throw new RangeError();
      zone = new Zone(new Intl.DateTimeFormat("en-US", { timeZone: name, timeZoneName: "longOffset" }));
    } catch {
      throw new Misuse(`${quote(name)} is no time zone; give an IANA name, such as "Europe/Paris"`);
    }
    zones.set(key, zone);
    return zone;
  }

  /** Local time less UTC. No zone has changed its offset and changed it back within a day. */
  offsetAt(ms: number): number {
    if (this.#format === undefined) return 0;
    const day = Math.floor(ms / DAY_MS);
    const offset = this.#offsetOfDay(day);
    return offset === this.#offsetOfDay(day + 1) ? offset : this.#lookUp(ms);
  }

  /** When the clocks showed that time, in order: twice if they were put back over it, never if they skipped it. */
  instantsOf(local: number): number[] {
    const offsets = new Set([this.offsetAt(local - DAY_MS), this.offsetAt(local + DAY_MS)]);
    return [...offsets].map((offset) => local - offset).filter((ms) => ms + this.offsetAt(ms) === local);
  }

  /** When the clocks jumped over a local time that they never showed. */
  jumpOver(local: number): number {
    let [before, after] = [local - DAY_MS, local + DAY_MS];
    while (after - before > 1) {
      const middle = Math.floor((before + after) / 2);
      if (middle + this.offsetAt(middle) < local) before = middle;
      else after = middle;
    }
    return after;
  }

  #offsetOfDay(day: number): number {
    let offset = this.#offsets.get(day);
    if (offset === undefined) {
      if (this.#offsets.size >= KEPT_DAYS) this.#offsets.clear();
      this.#offsets.set(day, (offset = this.#lookUp(day * DAY_MS)));
    }
    return offset;
  }

  #lookUp(ms: number): number {
    const [, sign = "+", hours = 0, minutes = 0, seconds = 0] =
      OFFSET.exec(this.#format?.format(ms) ?? "") ?? [];
    return (sign === "+" ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  }
}
