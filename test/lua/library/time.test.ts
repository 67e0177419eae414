import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { floorTime, formatTime, parseTime } from "../../../src/lua/library/time.js";
import { Zone } from "../../../src/lua/library/zone.js";
import { LUA_ENGINES } from "../../../src/lua/limits.js";
import { useLua } from "./expressions.js";

const has = (part: string) => expect.stringContaining(part);

describe.each(LUA_ENGINES)("sluice.time on %s", (engine) => {
  const { text } = useLua(engine);
  const value = (expression: string) => text(expression.replaceAll(/(?<!%)T\./g, "sluice.time."));

  it.each([
    [`T.parse("2026-08-30T09:08:07.65Z") == 1788080887650`, "true"],
    [`T.format(T.parse("2026-08-30 11:08:07.123456789+02:00"))`, "2026-08-30T09:08:07.123Z"],
    [`T.format(T.parse("2026-08-30"))`, "2026-08-30T00:00:00Z"],
    [`T.format(T.parse("2026-08-30 09:00", "Asia/Kolkata"))`, "2026-08-30T03:30:00Z"],
    [`T.format(T.parse("2026-03-29T02:30:00", "Europe/Paris"))`, "2026-03-29T01:30:00Z"],
    [`T.format(T.parse("2026-10-25T02:30:00", "Europe/Paris"))`, "2026-10-25T00:30:00Z"],
    [`T.format(sink.v1.time.now(), "America/St_Johns")`, "2026-08-30T06:38:07.65-02:30"],
    [`T.format(sluice.datetime(0), "%F %T.%L %z", "America/New_York")`, "1969-12-31 19:00:00.000 -0500"],
    [`T.format(1788080887650, "%d/%m/%Y %H:%M:%S %u 100%%")`, "30/08/2026 09:08:07 7 100%"],
    [`T.duration("30m")`, "1800000"],
    [`T.duration("1h30m250ms")`, "5400250"],
    [`T.duration("1.5s")`, "1500"],
    [`T.duration("30d") == 2592000000`, "true"],
    [`T.floor(-1, 1000)`, "-1000"],
    [`T.duration("30")`, has('sluice.time.duration: "30" is no duration')],
    [`T.duration("1mo")`, has("is no duration")],
    [`T.parse("2026-02-30")`, has('sluice.time.parse: "2026-02-30" is no time')],
    [`T.parse(nil)`, has("got nil")],
    [`T.floor(0, "0s")`, has("at least 1ms")],
    [`T.floor(0/0, "1s")`, has("NaN is no time")],
    [`T.floor(0, "1d", "Mars/Olympus")`, has('sluice.time.floor: "Mars/Olympus" is no time zone')],
    [`T.floor(0, "1d", "+02:00")`, has("is no time zone")],
    [`T.format(0, "%q")`, has('the pattern has "%q"')],
  ])("%s gives %s", async (expression, expected) => {
    expect(await value(expression)).toEqual(expected);
  });

  it.each([
    ["2026-08-30T09:08:07Z", "5m", "UTC", "2026-08-30T09:05:00Z"],
    ["2026-08-30T09:08:07Z", "1h", "Asia/Kathmandu", "2026-08-30T14:00:00+05:45"],
    ["2026-08-30T02:00:00Z", "1d", "America/New_York", "2026-08-29T00:00:00-04:00"],
    ["2026-08-30T09:08:07Z", "1w", "UTC", "2026-08-24T00:00:00Z"],
    ["2026-03-31T21:00:00Z", "1mo", "Europe/Paris", "2026-03-01T00:00:00+01:00"],
    ["2026-08-30T09:08:07Z", "3mo", "UTC", "2026-07-01T00:00:00Z"],
    ["1969-08-30T09:08:07Z", "1y", "UTC", "1969-01-01T00:00:00Z"],
    ["2026-03-29T21:00:00Z", "1d", "Europe/Paris", "2026-03-29T00:00:00+01:00"],
    // An hour that comes twice, a midnight that never came, and one that came twice.
    ["2026-10-25T00:30:00Z", "1h", "Europe/Paris", "2026-10-25T02:00:00+02:00"],
    ["2026-10-25T01:30:00Z", "1h", "Europe/Paris", "2026-10-25T02:00:00+01:00"],
    ["2018-11-04T15:00:00Z", "1d", "America/Sao_Paulo", "2018-11-04T01:00:00-02:00"],
    ["2023-11-05T15:00:00Z", "1d", "America/Havana", "2023-11-05T00:00:00-04:00"],
  ])("floors %s to %s in %s", async (time, size, zone, expected) => {
    expect(await value(`T.format(T.floor("${time}", "${size}", "${zone}"), "${zone}")`)).toBe(expected);
  });
});

describe("time in zones", () => {
  const zones = fc.constantFrom(
    "Europe/Paris",
    "America/Sao_Paulo",
    "America/Havana",
    "Australia/Lord_Howe",
    "Pacific/Apia",
  );
  /** Half of them lie about the weekends of 2011 on which those zones changed their clocks. */
  const times = fc.oneof(
    fc.integer({ min: 0, max: 2_000_000_000_000 }),
    fc
      .tuple(
        fc.constantFrom("02-20", "03-20", "03-27", "04-03", "10-02", "10-16", "10-30", "11-13", "12-30"),
        fc.nat(2880),
      )
      .map(([day, minutes]) => Date.parse(`2011-${day}`) + (minutes - 1440) * 60_000),
  );

  it("starts a day at the first millisecond that Intl gives that date", () => {
    fc.assert(
      fc.property(times, zones, (ms, timeZone) => {
        const dayOf = (time: number) => new Date(time).toLocaleDateString("en-CA", { timeZone });
        const start = floorTime(ms, "1d", Zone.named(timeZone));
        expect(dayOf(start)).toBe(dayOf(ms));
        expect(dayOf(start - 1) < dayOf(ms)).toBe(true);
      }),
      { numRuns: 300 },
    );
  });

  it("gives a start that is no later, and is its own start", () => {
    fc.assert(
      fc.property(
        times,
        zones,
        fc.constantFrom("1m", "45m", "1h", "6h", "1d", "1w", "1mo"),
        (ms, name, size) => {
          const start = floorTime(ms, size, Zone.named(name));
          expect(start).toBeLessThanOrEqual(ms);
          expect(floorTime(start, size, Zone.named(name))).toBe(start);
        },
      ),
      { numRuns: 1000 },
    );
  });

  it("parses what it formats", () => {
    fc.assert(
      fc.property(
        times,
        zones,
        (ms, name) => parseTime(formatTime(ms, undefined, Zone.named(name)), Zone.UTC) === ms,
      ),
    );
  });
});
