// A case's documents are written in YAML and must reach Sluice as JSON with nothing lost: not the digits of a long
// integer, not the `.0` that makes a float, and not the order of fields. So a number stays as it was spelt, and a
// mapping is a `Map`.

import { type Document, LineCounter, parseAllDocuments, visit } from "yaml";
import { z } from "zod";
import { faultsOf, offsetOf, plainMessage } from "../config/load.js";
import { section } from "../config/values.js";
import { DEPTH_CEILING } from "../model/codec/bad-input.js";
import { TestFault } from "./test-fault.js";

class Numeral {
  constructor(readonly text: string) {}
}

const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;

/** One of the YAML documents of a file. */
export class CaseYaml {
  readonly #document: Document;
  readonly #lines: LineCounter;

  private constructor(document: Document, lines: LineCounter) {
    this.#document = document;
    this.#lines = lines;
  }

  /** Those that are empty, as after a last `---`, are left out. */
  static allIn(text: string): CaseYaml[] {
    const lineCounter = new LineCounter();
    return parseAllDocuments(text, { lineCounter, prettyErrors: false, merge: true, logLevel: "silent" })
      .filter(
        ({ contents, errors }) => errors.length > 0 || (contents && contents.range[1] > contents.range[0]),
      )
      .map((document) => new CaseYaml(document, lineCounter));
  }

  lineOf(path: readonly PropertyKey[]): number {
    return this.#lineAt(offsetOf(this.#document, path));
  }

  /** Throws a fault that names `file` and the line of each mistake. */
  read<Case>(schema: z.ZodType<Case>, file: string): Case {
    const document = this.#document;
    const [error] = [...document.errors, ...document.warnings];
    if (error)
      throw new TestFault(
        `${file} is not valid YAML at line ${this.#lineAt(error.pos[0])}: ${error.message}.`,
      );
    visit(document, {
      Scalar(_, scalar) {
        if (typeof scalar.value === "number") scalar.value = new Numeral(scalar.source ?? "");
      },
    });
    let value: unknown;
    try {
      value = document.toJS({ mapAsMap: true, maxAliasCount: 10_000 });
    } catch (cause) {
      throw new TestFault(`${file} is not valid YAML: ${(cause as Error).message}.`);
    }
    const parsed = schema.safeParse(value, { error: plainMessage });
    if (parsed.success) return parsed.data;
    const faults = parsed.error.issues.flatMap((issue) => faultsOf(issue, document, "the case"));
    throw new TestFault(
      faults.map(({ offset, message }) => `${file}, line ${this.#lineAt(offset)}: ${message}`).join(" "),
    );
  }

  #lineAt(offset: number): number {
    return this.#lines.linePos(Math.max(offset, this.#document.contents?.range?.[0] ?? 0)).line;
  }
}

function spelling(value: unknown): unknown {
  return value instanceof Numeral ? value.text : typeof value === "boolean" ? String(value) : value;
}

function asObject(value: unknown): unknown {
  if (!(value instanceof Map)) return spelling(value);
  return Object.fromEntries(
    [...(value as Map<unknown, unknown>)].map(([name, member]) => [String(spelling(name)), member]),
  );
}

/** A scalar as it is written, so that `name: 404` is a name. */
export const word = z.preprocess(spelling, z.string().trim().min(1, "must not be empty"));

/** A mapping with known keys. */
export function mapping<Shape extends z.ZodRawShape>(shape: Shape) {
  return z.preprocess(asObject, section(shape));
}

/** A mapping with any keys. */
export function named<Value extends z.ZodType>(value: Value) {
  return z.preprocess(asObject, z.record(z.string(), value));
}

/** Any value, as JSON text. */
export const json = z.unknown().transform((value, context) => {
  try {
    return jsonText(value, 0);
  } catch (error) {
    if (!(error instanceof TestFault)) throw error;
    context.issues.push({ code: "custom", input: value, message: error.message });
    return z.NEVER;
  }
});

/** A mapping, as JSON text. */
export const jsonObject = json.refine((text) => text.startsWith("{"), "must be a mapping");

function jsonText(value: unknown, depth: number): string {
  // An alias can stand inside its own anchor.
  if (depth > DEPTH_CEILING) throw new TestFault("nests too deep");
  if (value === undefined) throw new TestFault("is required");
  if (Array.isArray(value)) return `[${value.map((item) => jsonText(item, depth + 1)).join()}]`;
  if (value instanceof Map) {
    const members = [...(value as Map<unknown, unknown>)].map(([name, member]) => {
      if (typeof spelling(name) !== "string")
        throw new TestFault("has a key that is not text: put it in quotes");
      return `${JSON.stringify(spelling(name))}:${jsonText(member, depth + 1)}`;
    });
    return `{${members.join()}}`;
  }
  if (!(value instanceof Numeral)) return JSON.stringify(value);
  if (JSON_NUMBER.test(value.text)) return value.text;
  throw new TestFault(`holds ${value.text}, which is no JSON number: respell it, or put it in quotes`);
}
