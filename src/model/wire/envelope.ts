import { BadInput } from "../codec/bad-input.js";
import { BsonEnvelope } from "./bson-envelope.js";
import type { EnvelopeReader } from "./envelope-reader.js";
import { JsonEnvelope } from "./json-envelope.js";
import { quote } from "../quote.js";
import { nearestChoice } from "../spelling.js";
import { type Encoding, type RequestLimits, RequestProblem } from "./request-context.js";

export function envelopeOf(bytes: Buffer, encoding: Encoding): EnvelopeReader {
  return encoding === "json" ? new JsonEnvelope(bytes) : new BsonEnvelope(bytes);
}

/** Runs `read` inside the one object that a body must be. Broken syntax anywhere is the request's problem. */
export function readBody<T>(
  body: Buffer,
  encoding: Encoding,
  maxBytes: number,
  read: (reader: EnvelopeReader) => T | RequestProblem,
): T | RequestProblem {
  if (body.length > maxBytes) {
    return new RequestProblem(
      413,
      undefined,
      `The body is larger than ${maxBytes} bytes; send it in several requests`,
    );
  }
  const reader = envelopeOf(body, encoding);
  try {
    if (reader.kind() !== "object") {
      if (body.length > 0) reader.skip();
      return new RequestProblem(
        400,
        undefined,
        `The body must be one JSON object${body.length > 0 ? "" : ", but is empty"}`,
      );
    }
    reader.enter();
    const result = read(reader);
    if (!(result instanceof RequestProblem)) reader.finish();
    return result;
  } catch (error) {
    return new RequestProblem(400, undefined, BadInput.failure(error).message);
  }
}

/** The items of a request's list, and where the list lies in the body. */
export interface ItemList<T> {
  readonly items: T[];
  readonly start: number;
  readonly end: number;
}

/** Stops at the first item past the limit. */
export function readList<T>(
  reader: EnvelopeReader,
  name: string,
  limits: RequestLimits,
  readItem: (reader: EnvelopeReader) => T,
): ItemList<T> | RequestProblem {
  if (reader.kind() !== "array") {
    reader.skip();
    return badField(name, "must be an array");
  }
  const start = reader.at;
  const items: T[] = [];
  for (reader.enter(); reader.item(); items.push(readItem(reader))) {
    if (items.length === limits.maxOperations) {
      return new RequestProblem(
        413,
        name,
        `"${name}" has more than ${limits.maxOperations} entries; send them in several requests`,
      );
    }
  }
  return { items, start, end: reader.at };
}

export function badField(field: string, rule: string): RequestProblem {
  return new RequestProblem(400, field, `${quote(field)} ${rule}`);
}

/** Lists the choices, and points to the one that `given` nearly is. */
export function oneOf(choices: readonly string[], given: string | undefined): string {
  const list = `one of ${choices.join(", ")}`;
  const nearest = given === undefined ? undefined : nearestChoice(given, choices);
  return nearest === undefined ? list : `${list}; did you mean "${nearest}"?`;
}

/** Goes through the fields of an object, each of which must be a known one and come once. Null is as good as absent. */
export class KnownFields<Name extends string> {
  /** The first field that broke the rule. */
  fault: RequestProblem | undefined;
  #seen = 0;

  constructor(
    readonly reader: EnvelopeReader,
    readonly names: readonly Name[],
    readonly prefix = "",
  ) {}

  /** Skips a field that breaks the rule. */
  next(): Name | undefined {
    const { reader, names } = this;
    for (let name = reader.field(); name !== undefined; name = reader.field()) {
      let index = 0;
      while (index < names.length && names[index] !== name) index++;
      if (index === names.length) {
        this.fault ??= badField(
          this.prefix + name.slice(0, 100),
          `is an unknown field; it must be ${oneOf(names, name)}`,
        );
      } else if (this.#seen & (1 << index)) {
        this.fault ??= badField(this.prefix + name, "occurs twice");
      } else {
        this.#seen |= 1 << index;
        if (reader.kind() !== "null") return names[index];
      }
      reader.skip();
    }
    return undefined;
  }
}
