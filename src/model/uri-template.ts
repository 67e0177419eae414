import { type Address, escapeSegment, parseAddress, parsePath, SCHEME, STORE_NAME } from "./address.js";
import * as Bson from "./codec/bson-types.js";
import { BsonWalker, findElement } from "./codec/bson-walker.js";
import type { Document } from "./document.js";
import { Failure, invalid } from "./failure.js";
import { type KeyForm, spell } from "./key-spelling.js";
import { quote } from "./quote.js";

/** What a template is filled from. `key` and `keyDocument` are two readings of one record key. */
export interface TemplateInput {
  /** For `{key}`. Bytes must be UTF-8, unless the placeholder is the whole of a `b:` key. A walker stands on a decoded key. */
  readonly key?: Buffer | string | BsonWalker | null | undefined;
  /** For `{key.field}`. */
  readonly keyDocument?: Document | undefined;
  readonly value?: Document | undefined;
  readonly headers?: Readonly<Record<string, Buffer | string | BsonWalker | undefined>> | undefined;
}

export interface Placeholder {
  readonly root: "key" | "value" | "header";
  /** Field names from the outside in; an array's index is a name. For a header, its one name. */
  readonly names: readonly string[];
  /** As it is written, with its braces. */
  readonly text: string;
}

interface Slot extends Placeholder {
  /** The literal text before it. */
  readonly before: string;
  readonly form: KeyForm;
}

/** Valid in a path and in every type of key but `o:`. */
const SAMPLE = "1".repeat(24);

/** An address with placeholders. A filled-in value is escaped, so it can never add a segment nor choose a key's type unless that is `id:`. */
export class UriTemplate {
  readonly #slots: readonly Slot[];
  readonly #tail: string;

  private constructor(
    readonly text: string,
    readonly store: string,
    slots: readonly Slot[],
    tail: string,
  ) {
    this.#slots = slots;
    this.#tail = tail;
  }

  static parse(text: string): UriTemplate | Failure {
    const refuse = (reason: string): Failure => invalid(`Bad URI template ${quote(text, 200)}: ${reason}`);
    const parts = text.split(/(\{[^{}]*\})/);
    const slots: Slot[] = [];
    const tail = parts.at(-1) ?? "";
    for (let index = 1; index < parts.length; index += 2) {
      const [before = "", written = ""] = parts.slice(index - 1, index + 1);
      const placeholder = parsePlaceholder(written);
      if (typeof placeholder === "string") return refuse(placeholder);
      slots.push({ ...placeholder, before, form: formAt(parts, index) });
    }
    const literals = [...slots.map((slot) => slot.before), tail];
    if (literals.some((literal) => /[{}]/.test(literal)))
      return refuse("a brace has no partner; write a literal one as %7B or %7D");
    if (literals.some((literal) => /%(?![0-9a-f]{2})/i.test(literal))) return refuse('write a "%" as %25');

    const shape = literals.join("{}");
    const [store = ""] = shape.slice(SCHEME.length).split("/");
    if (!text.startsWith(SCHEME) || !STORE_NAME.test(store))
      return refuse(`it must start with ${SCHEME} and the name of one Store`);
    const keyType = /\/(s|i|b|o|oid|uuid|id):[^/]*$/.exec(shape)?.[1];
    if (keyType === undefined)
      return refuse("its last segment must state the key's type, as in s:{value.id} or i:{value.id}");
    // Only a value can complete a key of another type, so there just the path is tried.
    const tried = keyType === "s" || !/\{\}[^/]*$/.test(shape) ? shape : shape.replace(/[^/]*$/, "s:{}");
    const sample = parseAddress(tried.replaceAll("{}", SAMPLE));
    return sample instanceof Failure ? refuse(sample.message) : new UriTemplate(text, store, slots, tail);
  }

  get placeholders(): readonly Placeholder[] {
    return this.#slots;
  }

  /** Undefined when a placeholder stands in it. */
  get path(): string | undefined {
    const shape = this.#slots.map(({ before }) => `${before}{}`).join("") + this.#tail;
    const front = shape.slice(0, shape.lastIndexOf("/"));
    const place = front.includes("{}") ? undefined : parsePath(front);
    return place instanceof Failure ? undefined : place?.path;
  }

  expand(input: TemplateInput): Address | Failure {
    let uri = "";
    for (const slot of this.#slots) {
      const found = find(slot, input);
      if (found instanceof Missing) return cannotFill(slot, found.reason);
      if (isGap(slot, found)) return cannotFill(slot, "it is null");
      const text = spell(found, slot.form);
      if (text instanceof Failure) return cannotFill(slot, text.message);
      if (text === "") return cannotFill(slot, "it is empty");
      uri += slot.before + escapeSegment(text);
    }
    return parseAddress(uri + this.#tail);
  }
}

/** `parts` are literals and placeholders in turn. Anywhere in an `id:` key a value is Extended JSON. */
function formAt(parts: readonly string[], index: number): KeyForm {
  const shape = parts.map((part, at) => (at % 2 === 0 ? part : at === index ? "{this}" : "{}")).join("");
  if (/\/id:[^/]*\{this\}[^/]*$/.test(shape)) return "id";
  return (/\/(i|b|oid|uuid):\{this\}$/.exec(shape)?.[1] as KeyForm | undefined) ?? "s";
}

export function parsePlaceholder(text: string): Placeholder | string {
  const [root, ...names] = text.slice(1, -1).split(".");
  if (!names.includes("")) {
    if (root === "key" || (root === "value" && names.length > 0)) return { root, names, text };
    if (root === "header" && names.length > 0) return { root, names: [names.join(".")], text };
  }
  const guess =
    root === "key" || root === "value" || root === "header"
      ? ""
      : `; did you mean {value.${text.slice(1, 60)}?`;
  return `${quote(text)} must be {key}, {key.field}, {value.field} or {header.name}${guess}`;
}

/** Why a record has nothing in a placeholder's place. */
export class Missing {
  constructor(readonly reason: string) {}
}

export function find(
  { root, names }: Placeholder,
  input: TemplateInput,
): Buffer | string | BsonWalker | Missing {
  if (root === "header") {
    const [name = ""] = names;
    const header =
      input.headers !== undefined && Object.hasOwn(input.headers, name) ? input.headers[name] : undefined;
    return header ?? new Missing(`there is no header ${quote(name)}`);
  }
  if (names.length === 0) return input.key ?? new Missing("there is no key");
  const document = root === "key" ? input.keyDocument : input.value;
  if (document === undefined) return new Missing(`the ${root} is missing, or is not an object`);
  return findField(document, 0, names) ?? new Missing(`the ${root} has no field ${quote(names.join("."))}`);
}

/** A null is far more often a gap in the data than a key, and all such rows would share one document. */
function isGap({ root, names, form }: Slot, found: Buffer | string | BsonWalker): boolean {
  const isNull = found instanceof BsonWalker && found.type === Bson.NULL;
  return isNull && root !== "header" && names.length > 0 && (form !== "id" || names.join() !== "_id");
}

/** A nested field, or failing that one whose own name has the dots, as a column of a table may. */
function findField(bytes: Buffer, start: number, names: readonly string[]): BsonWalker | undefined {
  const field = findElement(bytes, names[0] ?? "", start);
  if (names.length === 1) return field;
  const nests = field?.type === Bson.OBJECT || field?.type === Bson.ARRAY;
  return (
    (nests ? findField(bytes, field.valueStart, names.slice(1)) : undefined) ??
    findElement(bytes, names.join("."), start)
  );
}

function cannotFill(slot: Slot, reason: string): Failure {
  return invalid(`The address needs ${slot.text}, but ${reason}`);
}
