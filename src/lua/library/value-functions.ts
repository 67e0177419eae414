import { quote } from "../../model/quote.js";
import { datetimeText } from "../bridge/datetime-text.js";
import * as Lua from "../engines/engine.js";
import {
  add,
  compare,
  type Decimal,
  decimalText,
  divide,
  MAX_DIGITS,
  multiply,
  negate,
  round,
  ROUNDINGS,
} from "./decimal.js";
import { Misuse } from "./misuse.js";
import { DATETIME, OBJECT_ID, type TextType, UUID } from "./text-types.js";
import { checkTime, floorTime, formatTime, parseDuration, parseTime } from "./time.js";
import type { Values } from "./values.js";
import { Zone } from "./zone.js";

/** By the name that their errors begin with. */
export type Functions = Record<string, Lua.HostFunction>;

const ZERO: Decimal = { units: 0, places: 0 };

export function decimalFunctions(values: Values): Functions {
  const { lua } = values;
  const self = (): Decimal => values.decimal(1, "the value (call a method with a colon)");
  const left = (): Decimal => values.decimal(1, "the left side");
  const right = (): Decimal => values.decimal(2, "the right side");
  return {
    "sluice.decimal": () => values.pushDecimal(values.decimal(1, "the argument")),
    "decimal +": () => values.pushDecimal(add(left(), right())),
    "decimal -": () => values.pushDecimal(add(left(), negate(right()))),
    "decimal *": () => values.pushDecimal(multiply(left(), right())),
    "decimal /": () => values.pushDecimal(divide(left(), right())),
    "decimal negation": () => values.pushDecimal(negate(self())),
    "decimal <": () => values.pushBoolean(compare(left(), right()) < 0),
    "decimal <=": () => values.pushBoolean(compare(left(), right()) <= 0),
    "decimal ==": () => {
      const [a, b] = [values.decimalIn(1), values.decimalIn(2)];
      return values.pushBoolean(a !== undefined && b !== undefined && compare(a, b) === 0);
    },
    "decimal:compare": () => values.pushInteger(compare(self(), values.decimal(2, "the argument"))),
    "decimal:abs": () => values.pushDecimal(compare(self(), ZERO) < 0 ? negate(self()) : self()),
    "decimal:tonumber": () => {
      const decimal = self();
      if (decimal.places === 0 && typeof decimal.units === "number") return values.pushInteger(decimal.units);
      lua.pushFloat(Number(decimalText(decimal)));
      return 1;
    },
    "decimal:round": () => {
      const value = self();
      const places = values.isAbsent(2) ? 0 : values.integer(2, "places");
      if (Math.abs(places) > MAX_DIGITS)
        throw values.wrong(2, "places", `from -${MAX_DIGITS} to ${MAX_DIGITS}`);
      const mode = values.isAbsent(3) ? "half_up" : values.text(3, "the mode");
      const rounding = ROUNDINGS.get(mode);
      if (rounding === undefined)
        throw new Misuse(`the mode ${quote(mode)} is none of ${[...ROUNDINGS.keys()].join(", ")}`);
      return values.pushDecimal(round(value, places, rounding));
    },
  };
}

export function typedFunctions(values: Values): Functions {
  const { lua } = values;
  const maker = (type: TextType, spelt: string) => (): number => {
    const given = lua.type(1) === Lua.STRING ? values.text(1, "the argument") : undefined;
    const text = lua.type(1) === Lua.TABLE ? values.textIn(1, type) : type.canonical(given ?? "");
    if (text !== undefined) return values.pushTyped(type, text);
    if (given !== undefined) throw new Misuse(`${quote(given)} is not ${spelt}`);
    throw values.wrong(1, "the argument", `${type.name} or ${spelt}`);
  };
  return {
    "sluice.objectid": maker(OBJECT_ID, "24 hex digits"),
    "sluice.uuid": maker(UUID, "32 hex digits, with or without the four hyphens"),
    "sluice.datetime": () => values.pushTyped(DATETIME, datetimeText(timeAt(values, 1)) ?? ""),
    "==": () => {
      const [a, b] = [values.typedTextIn(1), values.typedTextIn(2)];
      return values.pushBoolean(a !== undefined && a.type === b?.type && a.text === b.text);
    },
    "datetime <": () => values.pushBoolean(timeAt(values, 1) < timeAt(values, 2)),
    "datetime <=": () => values.pushBoolean(timeAt(values, 1) <= timeAt(values, 2)),
    tostring: () => values.pushText(values.spelling(1) ?? "table"),
  };
}

export function timeFunctions(values: Values): Functions {
  const { lua } = values;
  const zoneAt = (index: number): Zone =>
    values.isAbsent(index) ? Zone.UTC : Zone.named(values.text(index, "the zone"));
  return {
    "sluice.time.parse": () => values.pushInteger(timeAt(values, 1, zoneAt(2))),
    "sluice.time.duration": () => values.pushInteger(parseDuration(values.text(1, "the duration"))),
    "sluice.time.floor": () => {
      const size = lua.type(2) === Lua.NUMBER ? values.integer(2, "the size") : values.text(2, "the size");
      const zone = zoneAt(3);
      return values.pushInteger(floorTime(timeAt(values, 1, zone), size, zone));
    },
    "sluice.time.format": () => {
      const second = values.isAbsent(2) ? undefined : values.text(2, "the pattern");
      const hasPattern = second?.includes("%") === true || !values.isAbsent(3);
      const zone = zoneAt(hasPattern ? 3 : 2);
      return values.pushText(formatTime(timeAt(values, 1, zone), hasPattern ? second : undefined, zone));
    },
  };
}

/** Milliseconds, text or a datetime. */
function timeAt(values: Values, index: number, zone = Zone.UTC): number {
  const type = values.lua.type(index);
  if (type === Lua.NUMBER) return checkTime(Math.floor(values.lua.toNumber(index)));
  if (type === Lua.STRING) return parseTime(values.text(index, "the time"), zone);
  const text = type === Lua.TABLE ? values.textIn(index, DATETIME) : undefined;
  if (text === undefined) throw values.wrong(index, "the time", "milliseconds, RFC 3339 text or a datetime");
  return Date.parse(text);
}
