// In a grouped query, the columns and `having` are about groups. The grouper is their scope: it turns a term that is
// a group key or an aggregate into a column of the group, and collects what the group must keep for that.

import { isDeepStrictEqual } from "node:util";
import { quote } from "../../model/quote.js";
import { SqlFault } from "../fault.js";
import { partsOf, type Term } from "../parse/syntax.js";
import { asNumber, asTime, bare } from "./conversions.js";
import { call, column, type Expression, integer, nodesOf } from "./expression.js";
import { arithmetic } from "./operators.js";
import type { Grouping, Labelled, Slot, Tally, Window } from "./statements.js";
import { AGGREGATES, checkTerm, intervalOf, precisionOf, type Scope } from "./terms.js";
import { BOOLEAN, INTEGER, type SqlType, timestamp, WHOLE } from "./types.js";

export const WINDOW_START = "window_start";
const WINDOW_END = "window_end";

/** A row sends a message to each of its windows. */
const MAX_WINDOWS = 100n;

type Call = Term & { kind: "call" };

export function hasAggregate(term: Term): boolean {
  return (term.kind === "call" && AGGREGATES.includes(term.name.text)) || partsOf(term).some(hasAggregate);
}

export class Grouper {
  readonly #rows: Scope;
  readonly #retracts: boolean;
  readonly #label: (term: Term) => string;
  readonly #keys: Slot[] = [];
  readonly #arguments: (Slot & { tallies: Tally[] })[] = [];
  #window: Window | undefined;

  /** `retracts` says that a row may be taken back, so that an extreme alone is not enough to keep. */
  constructor(rows: Scope, retracts: boolean, label: (term: Term) => string) {
    this.#rows = rows;
    this.#retracts = retracts;
    this.#label = label;
  }

  grouping(having: Labelled | undefined): Grouping {
    return { keys: this.#keys, window: this.#window, arguments: this.#arguments, having };
  }

  addKey(term: Term): void {
    const expression = bare(checkTerm(term, this.#rows));
    if (this.#keyOf(expression)) return;
    const name = slotName(expression, "key", this.#keys);
    this.#keys.push({ name, expression, label: `group by ${this.#label(term)}` });
  }

  addWindow(term: Call): void {
    const { name, operands, at } = term;
    if (this.#window) throw new SqlFault(at, "A query has one window.");
    const [time, slideTerm, sizeTerm = slideTerm] = operands;
    if (!time || !slideTerm || !sizeTerm || operands.length !== (name.text === "hop" ? 3 : 2))
      throw new SqlFault(at, "Write a window as tumble(time, size) or hop(time, slide, size).");
    const [slide, size] = [intervalOf(slideTerm), intervalOf(sizeTerm)];
    if (slide === 0n) throw new SqlFault(slideTerm.at, "This interval must be more than zero.");
    if (size < slide)
      throw new SqlFault(at, "A window's size is at least its slide: hop(time, slide, size).");
    if (size > slide * MAX_WINDOWS)
      throw new SqlFault(at, `A row may be in at most ${MAX_WINDOWS} windows. Choose a longer slide.`);
    this.#window = { slide, size };
    const expression = asTime(checkTerm(time, this.#rows));
    this.#keys.push({ name: WINDOW_START, expression, label: `group by ${this.#label(term)}` });
  }

  readonly scope: Scope = (term) => {
    if (term.kind === "call" && AGGREGATES.includes(term.name.text)) return this.#aggregate(term);
    if (this.isBound(term)) return this.#bound(term.name.text);
    if (term.kind === "column") {
      const key = this.#keyOf(bare(checkTerm(term, this.#rows)));
      if (key) return key;
      const advice = `Add it there, or put it in an aggregate such as max(${term.name.text}).`;
      throw new SqlFault(term.at, `${quote(term.name.text)} is not in \`group by\`. ${advice}`);
    }
    return hasAggregate(term) ? undefined : this.keyFor(term);
  };

  /** The group's column for a term that is one of its keys. */
  keyFor(term: Term): Expression | undefined {
    try {
      return this.#keyOf(bare(checkTerm(term, this.#rows)));
    } catch (error) {
      // It may still mean something of the group, and if not, its parts will say why.
      if (error instanceof SqlFault) return undefined;
      throw error;
    }
  }

  isBound(term: Term): term is Term & { kind: "column" } & { of: null } {
    if (term.kind !== "column" || term.of || !this.#window) return false;
    return term.name.text === WINDOW_START || term.name.text === WINDOW_END;
  }

  #bound(name: string): Expression | undefined {
    if (!this.#window) return undefined;
    const type = boundType(this.#window);
    const start = column(`by_${WINDOW_START}`, type);
    return name === WINDOW_START ? start : call(type, "add_exact", start, integer(this.#window.size));
  }

  #keyOf(expression: Expression): Expression | undefined {
    const isWindow = ({ name }: Slot): boolean => name === WINDOW_START;
    const key = this.#keys.find((slot) => !isWindow(slot) && isDeepStrictEqual(slot.expression, expression));
    return key && column(`by_${key.name}`, expression.type);
  }

  #aggregate(term: Call): Expression {
    const { name, distinct, operands, at } = term;
    const [operand] = operands;
    if (!operand || operands.length > 1) throw new SqlFault(at, `${name.text}() takes one value.`);
    if (name.text === "count" && operand.kind === "star" && !distinct) return column("rows", INTEGER);
    const value = checkTerm(operand, this.#rows);
    const kept = (expression: Expression, prefix: string, type: SqlType, ...tallies: Tally[]): Expression =>
      column(`${prefix}_${this.#keep(expression, term, tallies)}`, type);

    if (name.text === "min" || name.text === "max") {
      const isTruth = value.type.kind === "boolean";
      const ordered = isTruth ? asNumber(value) : bare(value);
      const extreme = kept(ordered, name.text, ordered.type, this.#retracts ? "values" : name.text);
      return isTruth ? call(BOOLEAN, "is_nonzero", extreme) : extreme;
    }
    if (name.text === "count" && !distinct) return kept(bare(value), "count", INTEGER, "count");
    if (name.text === "count")
      return kept(
        value.type.kind === "boolean" ? asNumber(value) : bare(value),
        "distinct",
        INTEGER,
        "values",
      );
    if (distinct)
      throw new SqlFault(
        at,
        `${name.text}(distinct …) is not supported. Take it over a view that groups by the value.`,
      );
    const number = asNumber(value);
    const sum = kept(number, "sum", number.type.kind === "integer" ? WHOLE : number.type, "count", "sum");
    return name.text === "sum" ? sum : arithmetic("/", sum, kept(number, "count", INTEGER));
  }

  #keep(expression: Expression, term: Call, tallies: readonly Tally[]): string {
    let slot = this.#arguments.find((known) => isDeepStrictEqual(known.expression, expression));
    if (!slot) {
      const name = slotName(expression, "value", this.#arguments);
      this.#arguments.push((slot = { name, expression, label: this.#label(term), tallies: [] }));
    }
    slot.tallies = [...new Set([...slot.tallies, ...tallies])];
    return slot.name;
  }
}

export function boundType({ slide, size }: Window): SqlType {
  return timestamp(Math.max(precisionOf(slide), precisionOf(size)));
}

/** Stored state and messages go by it, so it is a column's own name where it can be. */
function slotName(expression: Expression, otherwise: string, taken: readonly Slot[]): string {
  const first = [...nodesOf(expression)].find((node) => node.op === "column")?.name;
  const stem = first !== undefined && /^\w+$/.test(first) ? first : otherwise;
  let name = stem;
  for (let n = 2; name === WINDOW_START || taken.some((slot) => slot.name === name); n++)
    name = `${stem}_${n}`;
  return name;
}
