import * as Bson from "./codec/bson-types.js";
import { type BsonWalker, int64At, numberAt } from "./codec/bson-walker.js";
import { fitsRfc3339, parseRfc3339Truncated } from "./codec/rfc3339.js";
import { JSON_NUMBER } from "./document.js";
import { type Failure, invalid } from "./failure.js";
import { find, Missing, parsePlaceholder, type Placeholder, type TemplateInput } from "./uri-template.js";

const NUMBER = /^\d+(\.\d+)?(e\+?\d+)?$/i;

/** Where a source's records say when they happened. */
export class TimeField {
  private constructor(readonly placeholder: Placeholder) {}

  /** Or why the text names no field. */
  static parse(text: string): TimeField | string {
    if (!/^\{[^{}]*\}$/.test(text)) return 'must be one placeholder in quotes, such as "{value.at}"';
    const placeholder = parsePlaceholder(text);
    return typeof placeholder === "string" ? `names no field: ${placeholder}` : new TimeField(placeholder);
  }

  toJSON(): string {
    return this.placeholder.text;
  }

  /** In whole milliseconds since 1970. */
  read(input: TemplateInput): number | Failure {
    const refuse = (reason: string): Failure =>
      invalid(`The record's time is ${this.placeholder.text}, but ${reason}`);
    const found = find(this.placeholder, input);
    if (found instanceof Missing) return refuse(found.reason);
    const ms = millisecondsOf(found);
    return ms !== undefined && ms >= 0 && fitsRfc3339(ms)
      ? Math.floor(ms)
      : refuse("it is neither milliseconds since 1970 nor an RFC 3339 time with a zone, up to the year 9999");
  }
}

function millisecondsOf(found: Buffer | string | BsonWalker): number | undefined {
  if (typeof found === "string" || Buffer.isBuffer(found)) {
    const text = found.toString();
    return NUMBER.test(text) ? Number(text) : parseRfc3339Truncated(text);
  }
  const { type, bytes, valueStart } = found;
  if (type === Bson.STRING || type === JSON_NUMBER) return millisecondsOf(found.string());
  return type === Bson.DATETIME ? Number(int64At(bytes, valueStart)) : numberAt(found);
}
