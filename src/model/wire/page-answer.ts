// An answer that is a page of documents, and a few plain members after it. As JSON it has each item on a line of its
// own, so that a reader can cut the items out without parsing them. No line break occurs anywhere else.

import { serialize } from "bson";
import { documentToBson } from "../codec/bson-export.js";
import * as Bson from "../codec/bson-types.js";
import { ByteWriter } from "../codec/byte-writer.js";
import { writeJsonInSteps } from "../codec/json-writer.js";
import type { Steps } from "../codec/steps.js";
import type { Dialect, Document } from "../document.js";
import { Failure } from "../failure.js";
import type { Encoding } from "./request-context.js";

/** With an address it is written as `{ uri, document }`, and otherwise as the document alone. */
interface Item {
  readonly address?: { readonly uri: string };
  readonly document: Document;
}

type Rest = Readonly<Record<string, string | number | boolean | null>>;

const ITEMS_PER_STEP = 16;
const NEWLINE = 0x0a;
const COMMA = 0x2c;
const OPENING = '{"documents":[';

export function* encodePage(
  items: readonly Item[],
  rest: Rest,
  encoding: Encoding,
  dialect: Dialect,
): Steps<Buffer | Failure> {
  const bytes = items.reduce(
    (sum, { address, document }) => sum + document.length + (address?.uri.length ?? 0) + 64,
    1024,
  );
  const out = new ByteWriter(bytes);
  const failure = yield* (encoding === "json" ? writeJson : writeBson)(out, items, rest, dialect);
  return failure ?? out.bytes.subarray(0, out.length);
}

/** The items of a JSON page as JSON Lines, and its other members. It reuses the answer's memory. */
export function cutPage(answer: Buffer): { lines: Buffer; items: number; rest: unknown } | undefined {
  const end = answer.lastIndexOf(NEWLINE);
  if (answer.toString("latin1", 0, OPENING.length + 1) !== `${OPENING}\n`) return undefined;
  const rest: unknown = JSON.parse(OPENING + answer.toString("utf8", end));
  let length = 0;
  let items = 0;
  for (let start = OPENING.length + 1; start < end; items++) {
    const next = answer.indexOf(NEWLINE, start);
    length += answer.copy(answer, length, start, answer[next - 1] === COMMA ? next - 1 : next);
    answer[length++] = NEWLINE;
    start = next + 1;
  }
  return { lines: answer.subarray(0, length), items, rest };
}

function* writeJson(out: ByteWriter, items: readonly Item[], rest: Rest, dialect: Dialect): Steps<undefined> {
  out.text(OPENING);
  for (const [n, { address, document }] of items.entries()) {
    // A canonical URI has nothing to escape.
    out.text(`${n === 0 ? "" : ","}\n${address ? `{"uri":"${address.uri}","document":` : ""}`);
    yield* writeJsonInSteps(out, document, dialect);
    if (address) out.text("}");
    if (n % ITEMS_PER_STEP === 0) yield;
  }
  out.text(`\n],${JSON.stringify(rest).slice(1)}`);
}

function* writeBson(
  out: ByteWriter,
  items: readonly Item[],
  rest: Rest,
  dialect: Dialect,
): Steps<Failure | undefined> {
  const whole = out.open();
  out.element(Bson.ARRAY, "documents");
  const array = out.open();
  for (const [n, { address, document }] of items.entries()) {
    const bson = documentToBson(document, dialect);
    if (bson instanceof Failure)
      return new Failure(bson.code, `${address?.uri ?? `Document ${n + 1}`}: ${bson.message}`);
    out.item(Bson.OBJECT, n);
    const item = address && out.open();
    if (address) {
      out.element(Bson.STRING, "uri");
      out.string(address.uri);
      out.element(Bson.OBJECT, "document");
    }
    out.copy(bson);
    if (item !== undefined) out.close(item);
    if (n % ITEMS_PER_STEP === 0) yield;
  }
  out.close(array);
  out.copy(serialize(rest).subarray(4, -1));
  out.close(whole);
  return undefined;
}
