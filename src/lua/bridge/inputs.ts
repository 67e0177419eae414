import * as Bson from "../../model/codec/bson-types.js";
import { type BsonWalker, findElement, int32At } from "../../model/codec/bson-walker.js";
import type { DocumentRules } from "../../model/document.js";
import { collectValues } from "./document-scan.js";
import { datetimeText } from "./datetime-text.js";

/** What one execution is given. Each document starts its buffer, and may be followed by anything. */
export class Inputs {
  #datetimes: Set<number | bigint> | undefined;
  #int64s: Set<number | bigint> | undefined;

  constructor(
    readonly rules: DocumentRules,
    readonly current: Buffer | undefined,
    readonly incoming: Buffer | undefined,
    readonly observedAtMs: number,
    readonly observedAtText?: string,
  ) {}

  get bytes(): number {
    const { current, incoming } = this;
    return (current ? int32At(current, 0) : 0) + (incoming ? int32At(incoming, 0) : 0);
  }

  now(): string {
    return this.observedAtText ?? nowText(Math.floor(this.observedAtMs));
  }

  /** The time that a string spells, when it is `now()` or the text of a datetime in either document. */
  datetimeOf(text: string): number | undefined {
    if (text === this.now()) return Math.floor(this.observedAtMs);
    this.#datetimes ??= this.#valuesOf(Bson.DATETIME);
    const ms = this.#datetimes.size > 0 ? Date.parse(text) : NaN;
    return this.#datetimes.has(ms) && datetimeText(ms) === text ? ms : undefined;
  }

  /** Whether either document holds the number as an int64. */
  hasInt64(value: number | bigint): boolean {
    return (this.#int64s ??= this.#valuesOf(Bson.INT64)).has(value);
  }

  incomingHasString(path: readonly string[], text: string): boolean {
    if (this.incoming === undefined) return false;
    let element: BsonWalker | undefined;
    for (const name of path) {
      if (element !== undefined && element.type !== Bson.OBJECT && element.type !== Bson.ARRAY) return false;
      element = findElement(this.incoming, name, element?.valueStart);
      if (element === undefined) return false;
    }
    return element?.type === Bson.STRING && element.string() === text;
  }

  #valuesOf(type: number): Set<number | bigint> {
    const found = new Set<number | bigint>();
    for (const document of [this.current, this.incoming])
      if (document) collectValues(document, 0, type, found);
    return found;
  }
}

/** The operations of one request share their time. */
let latest = { ms: NaN, text: "" };

function nowText(ms: number): string {
  if (latest.ms !== ms) latest = { ms, text: datetimeText(ms) ?? "" };
  return latest.text;
}
