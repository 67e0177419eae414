import { Failure, invalid } from "../../model/failure.js";
import { MARKER_HEADER } from "../../model/records/marker.js";
import { quote } from "../../model/quote.js";

/** These hold one value, as Java's serialisers write it. */
export const SCALAR_ENCODINGS = ["string", "bytes", "int16", "int32", "int64", "float32", "float64"] as const;
export const KEY_ENCODINGS = [...SCALAR_ENCODINGS, "json"] as const;
export const VALUE_ENCODINGS = ["json", "extjson", "bson", ...SCALAR_ENCODINGS] as const;
export type ScalarEncoding = (typeof SCALAR_ENCODINGS)[number];
export type KeyEncoding = (typeof KEY_ENCODINGS)[number];
export type ValueEncoding = (typeof VALUE_ENCODINGS)[number];

export function isScalarEncoding(encoding: string): encoding is ScalarEncoding {
  return SCALAR_ENCODINGS.some((name) => name === encoding);
}

/** Tells a feed's own events, and their order, when it reads its topic back. */
export const FEED_HEADER = "sluice-feed";

/** The name of the selected field that goes here, or the members of an object. */
export type Slot = string | ReadonlyMap<string, Slot>;

/** Where the selected fields go in an event. */
export interface Injectors {
  /** Without one, the document's key. */
  readonly key: Slot | undefined;
  readonly value: Slot;
  /** By header name. */
  readonly headers: ReadonlyMap<string, string>;
  /** The field that is the event's timestamp. */
  readonly time: string | undefined;
}

type Tree = Map<string, Tree | string>;

/** Reads `inject`, which must give each selected field exactly one place. */
export function parseInjectors(
  inject: Readonly<Record<string, string>>,
  selected: readonly string[],
  keyEncoding: KeyEncoding,
): Injectors | Failure {
  const unselected = Object.keys(inject).find((field) => !selected.includes(field));
  if (unselected !== undefined) return invalid(`${quote(unselected)} has an injector, but is not selected`);
  const roots: Tree = new Map();
  const headers = new Map<string, string>();
  let time: string | undefined;
  for (const field of selected) {
    const place = Object.hasOwn(inject, field) ? inject[field] : undefined;
    if (place === undefined) {
      return invalid(
        `the selected field ${quote(field)} has no injector; add one, such as ${field}: value.${field}`,
      );
    }
    const names = place.split(".");
    const header = place.slice("header.".length);
    if (place === "timestamp") {
      if (time !== undefined) return taken(field, place);
      time = field;
    } else if (names[0] === "header" && header !== "") {
      if (header === MARKER_HEADER || header === FEED_HEADER)
        return invalid(`the header ${quote(header)} is Sluice's own`);
      if (headers.has(header)) return taken(field, place);
      headers.set(header, field);
    } else if ((names[0] !== "key" && names[0] !== "value") || names.includes("")) {
      return invalid(
        `${quote(place)} is no place for ${quote(field)}; use key, key.NAME, value, value.PATH, header.NAME or timestamp`,
      );
    } else if (names[0] === "key" && names.length > 1 && keyEncoding !== "json") {
      return invalid(`${quote(place)} makes the key an object, which needs key_encoding: json`);
    } else if (!plant(roots, names, field)) {
      return taken(field, place);
    }
  }
  return { key: roots.get("key"), value: roots.get("value") ?? new Map(), headers, time };
}

function taken(field: string, place: string): Failure {
  return invalid(
    `${quote(field)} cannot go to ${quote(place)}: another field is there, or above or below it`,
  );
}

function plant(tree: Tree, [name = "", ...rest]: readonly string[], field: string): boolean {
  const known = tree.get(name);
  if (known !== undefined && (rest.length === 0 || typeof known === "string")) return false;
  const slot = rest.length === 0 ? field : (known ?? new Map<string, Tree | string>());
  tree.set(name, slot);
  return typeof slot === "string" || plant(slot, rest, field);
}
