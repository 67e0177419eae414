// Random expressions that mean the same to Sluice and to MySQL, and fail on no row. docs/sql.md lists where the two
// differ, and this keeps clear of that: a quotient is rounded before anything else is done with it, and doubles are
// multiples of a power of two, so that MySQL's sums of them are exact in any order.

import { SeededRandom } from "../../fakes/seeded-random.js";

/** `big` is an integer that may be near 64 bits, and `wide` a decimal that may be near 34 digits. */
export const KINDS = ["int", "big", "decimal", "wide", "double", "text", "time", "boolean"];

export const TEXTS = [
  ...["", "a", "A", "ab", "b ", " b", "é", "É", "日本", "😀", "50%", "a_b", "null", "2026-01-01"],
  ...["[null]", '["a"]', '[""]', "[x]", "it's", 'q"q', "a\\b", "x\ny", "a,b", "a/b?c#d", "~sink~", "$oid"],
];
const PATTERNS = ["%", "a%", "%b", "_", "_%_", "%\\%", "a\\_b", "%[%", "_本", "%.%", "", "%a%b%"];
const FORMATS = [
  "%Y-%m",
  "%e.%c.%y %k:%i",
  "%j %W %a %w",
  "%D %M %b",
  "%r %T %f",
  "%U %u %V %v %X %x",
  "%h%l%p %% %q",
];

export const quoted = (text) => `'${text.replaceAll("\\", "\\\\").replaceAll("'", "''")}'`;

export class Dice extends SeededRandom {
  several(least, most, make) {
    return Array.from({ length: this.between(least, most) }, (_, index) => make(index));
  }

  digits(count) {
    return `${this.between(1, 9)}${this.several(count - 1, count - 1, () => this.between(0, 9)).join("")}`;
  }

  /** As the text of a number or a time, or as itself. */
  value(kind) {
    const sign = this.chance(0.3) ? "-" : "";
    switch (kind) {
      case "int":
        return String(this.chance(0.7) ? this.between(-2, 4) : this.between(-999, 999));
      case "big":
        return this.pick(["9223372036854775807", "-9223372036854775808", sign + this.digits(18), "1", "0"]);
      case "decimal":
        return this.pick([
          "0.00",
          "1.50",
          "-0.05",
          "2.50",
          `${sign}${this.between(0, 999)}.${this.digits(2)}`,
        ]);
      case "wide":
        return this.pick([
          "0.00000001",
          "1.50000000",
          `${sign}${this.digits(this.between(1, 20))}.${this.digits(8)}`,
        ]);
      case "double":
        return String(this.between(-40, 40) / 4);
      case "text":
        return this.pick(this.chance(0.5) ? TEXTS.slice(0, 4) : TEXTS);
      case "time": {
        const near = Date.parse(
          this.pick(["2024-12-31T23:58:00Z", "2024-02-28T23:59:00Z", "2021-01-03T11:59:00Z"]),
        );
        const ms = near + this.between(0, 12) * 20_000 + (this.chance(0.4) ? this.between(0, 999) : 0);
        return new Date(ms).toISOString().slice(0, -1).replace("T", " ");
      }
      default:
        return this.chance(0.5);
    }
  }
}

/** Makes terms over `columns`, each of which is a name, or an aggregate, and its kind. */
export class Terms {
  constructor(dice, columns) {
    this.dice = dice;
    this.columns = columns;
  }

  leaf(kind) {
    const { dice } = this;
    const own = this.columns.filter((column) => column.kind === kind);
    if (own.length > 0 && dice.chance(0.85)) return dice.pick(own).sql;
    const value = dice.value(kind);
    if (kind === "text") return quoted(value);
    if (kind === "time") return `timestamp ${quoted(value)}`;
    return kind === "double" ? `${value}e0` : String(value);
  }

  of(kind, depth = this.dice.pick([0, 0, 1, 1, 2, 3])) {
    if (depth === 0) return this.leaf(kind);
    const { dice } = this;
    const term = (other = kind) => this.of(other, dice.between(0, depth - 1));
    const ofAnyKind = [
      () => `coalesce(${term()}, ${term()})`,
      () => `ifnull(${term()}, ${term()})`,
      () => `if(${term("boolean")}, ${term()}, ${term()})`,
      () => {
        const [a, b] = [term(), term()];
        // MySQL drops the fraction of a nullif() of two constant times.
        return kind === "time" ? `if(${a} = ${b}, null, ${a})` : `nullif(${a}, ${b})`;
      },
      () => `case when ${term("boolean")} then ${term()} when ${term("boolean")} then ${term()} end`,
      () => `case ${term("int")} when 1 then ${term()} else ${term()} end`,
      () => `${dice.pick(["greatest", "least"])}(${term()}, ${term()})`,
    ];
    const own = this.#formsOf(kind, term);
    return dice.pick(own.length > 0 && dice.chance(0.7) ? own : ofAnyKind)();
  }

  #formsOf(kind, term) {
    const { dice } = this;
    const sign = () => dice.pick(["+", "-"]);
    const exact = () => term(dice.pick(["int", "decimal"]));
    const comparable = () => dice.pick(KINDS);
    switch (kind) {
      case "int":
        return [
          () => `(${term()} ${sign()} ${term()})`,
          () => `(${term()} % 100 * (${term()} % 100))`,
          () => `(${term()} ${dice.pick(["%", "div", "mod"])} ${term()})`,
          () => `abs(${term()})`,
          () => `(- ${term()})`,
          () => `(${term("big")} % 1000)`,
          () => `(${term("boolean")} + 1)`,
          () => `${dice.pick(["length", "char_length"])}(${term("text")})`,
          () =>
            // MySQL's year is unsigned, so a difference below zero would be an error there.
            `cast(${dice.pick(["year", "month", "day", "hour", "minute", "second", "microsecond"])}(${term("time")}) as signed)`,
          () => `cast(${term(dice.pick(["decimal", "double"]))} as signed)`,
          () => `${dice.pick(["floor", "ceil", "round"])}(${term("decimal")})`,
          () => `round(${term()}, -1)`,
        ];
      case "decimal":
        return [
          () => `(${term()} ${sign()} ${exact()})`,
          () => `round(mod(${term()}, 100) * mod(${exact()}, 100), 2)`,
          () => `round(${this.leaf(dice.pick(["int", "decimal"]))} / ${exact()}, 2)`,
          () => `cast(${term("int")} as decimal(20, 2))`,
          () => `cast(round(${term()}, 1) as decimal(20, 2))`,
          () => `abs(${term()})`,
          () => `cast(unix_timestamp(${term("time")}) % 1000 as decimal(20, 2))`,
        ];
      case "wide":
        return [
          () => `(${term()} ${sign()} ${term(dice.pick(["wide", "big", "decimal"]))})`,
          () => `(${this.leaf(kind)} * ${dice.between(-9, 9)})`,
          () => `round(${this.leaf(kind)} / ${dice.pick(["7", "-3", "0", "1.25"])}, 8)`,
          () => `(${term()} % ${term()})`,
        ];
      case "double":
        return [
          () => `(${term()} ${sign()} ${term(dice.pick(["double", "int"]))})`,
          () => `(${this.leaf(kind)} * ${dice.between(-9, 9)})`,
          () => `${dice.pick(["abs", "floor", "ceil", "round"])}(${term()})`,
          () => `mod(${term()}, ${term()})`,
          () => `cast(${term("int")} as double)`,
        ];
      case "text":
        return [
          () => `concat(${term()}, ${term()})`,
          () => `concat(${term()}, ${this.leaf(dice.pick(["int", "big"]))})`,
          () => `${dice.pick(["lower", "upper", "trim"])}(${term()})`,
          () => `trim(${dice.pick(["both", "leading", "trailing"])} 'a' from ${term()})`,
          () => `substring(${term()}, ${term("int")})`,
          () => `substring(${term()}, ${dice.between(-3, 3)}, ${term("int")})`,
          () => `date_format(${term("time")}, ${quoted(dice.pick(FORMATS))})`,
        ];
      case "time":
        return [
          () =>
            `(cast(${term()} as datetime(3)) ${sign()} interval ${dice.between(1, 400)} ${dice.pick(["second", "minute", "day"])})`,
          () => `cast(${term()} as datetime)`,
          () => `cast(date(${term()}) as datetime)`,
          () => `from_unixtime(1700000000 + ${term("int")} % 1000)`,
        ];
      case "boolean":
        return [
          ...[1, 2, 3].map(() => () => {
            const other = comparable();
            return `(${term(other)} ${dice.pick(["=", "<>", "<", "<=", ">", ">=", "<=>"])} ${term(other)})`;
          }),
          () =>
            `(${exact()} ${dice.pick(["=", "<", ">="])} ${term(dice.pick(["int", "decimal", "wide", "double"]))})`,
          () => `(${term()} ${dice.pick(["and", "or"])} ${term()})`,
          () => `(not ${term()})`,
          () => `(${term(comparable())} is ${dice.pick(["null", "not null"])})`,
          () => `(${term("text")} ${dice.pick(["like", "not like"])} ${quoted(dice.pick(PATTERNS))})`,
          () => {
            const other = dice.pick(["int", "decimal", "text"]);
            const list = [term(other), term(other), ...(dice.chance(0.3) ? ["null"] : [])];
            return `(${term(other)} ${dice.pick(["in", "not in"])} (${list.join(", ")}))`;
          },
          () => {
            const other = dice.pick(["int", "decimal", "text", "time"]);
            return `(${term(other)} ${dice.pick(["between", "not between"])} ${term(other)} and ${term(other)})`;
          },
        ];
      default:
        return [];
    }
  }
}
