import { BsonWalker } from "../../model/codec/bson-walker.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import type { Document } from "../../model/document.js";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { writeJsonDocument } from "../../model/codec/json-writer.js";
import { quote } from "../../model/quote.js";
import type { Metadata, Stored } from "../store.js";
import { findMember, parseJson, startsWith, withoutMember } from "./json-spans.js";

/**
 * Sluice may not change a mapping, so its field is usually mapped dynamically, as text. The state is therefore
 * spelt in sixteen punctuation marks, from which an analyser makes no terms: it costs no index space, and no
 * user's search matches it.
 */
const DIGITS = Buffer.from("!$%&()+,-;<=>?@^");
const DIGIT_VALUES = new Int8Array(256).fill(-1);
DIGITS.forEach((digit, value) => (DIGIT_VALUES[digit] = value));

/** Below the 32,766 bytes that a term may have, should a template map every string as a keyword. */
const PIECE_LENGTH = 32_000;

/** The flag, then the generation with the UUID of the index that it counts in, then the marks. Each is optional. */
const STATE = /^(d?)(?:(\d+)@([^:]+))?(?:$|:)/;

/** The flag is a piece of its own, so that a query can name it wherever the state is mapped as a keyword. */
const FLAG = spell("d");

/** The shape never varies, so the mapping grows once at most. An absent `format` means 1. */
interface StoredField {
  readonly format?: unknown;
  readonly revision?: unknown;
  readonly state?: unknown;
}

/** Only then is the metadata field written. Other documents hold the user's fields alone. */
export function hasState(metadata: Metadata): boolean {
  return metadata.marks !== undefined || metadata.born !== undefined || metadata.deleted === true;
}

/** What is stored as `_source`. */
export interface Source {
  readonly document: Document;
  /** The metadata field as JSON, with its name. Empty where there is no state. */
  readonly member: string;
}

/** As one line, which a bulk needs. */
export function writeSource(out: ByteWriter, { document, member }: Source): void {
  const start = out.length;
  writeJsonDocument(out, document, "json");
  if (member === "") return;
  out.length--;
  out.text(`${out.length > start + 1 ? "," : ""}${member}}`);
}

/** Between a document with its metadata and the text of `_source`. */
export class SourceCodec {
  readonly field: string;
  /**
   * The query that leaves flagged documents out. It cannot tell them in an index whose mapping keeps no keyword of the
   * state, so whoever gets their sources looks at those too.
   */
  readonly notFlagged: object;
  readonly #name: string;
  readonly #nameBytes: Buffer;
  readonly #dottedName: Buffer;

  constructor(field: string) {
    this.field = field;
    const flags = ["state", "state.keyword"].map((name) => ({ term: { [`${field}.${name}`]: FLAG } }));
    this.notFlagged = { bool: { must_not: flags } };
    this.#name = JSON.stringify(field);
    this.#nameBytes = Buffer.from(this.#name);
    this.#dottedName = Buffer.from(`${field}.`);
  }

  encode(document: Document, metadata: Metadata, uuid: string): Source | Failure {
    // The cluster reads a dot as nesting, so such a field would be mapped inside ours, for the whole index.
    for (const field = new BsonWalker(document); field.next();) {
      if (startsWith(document, field.start + 1, this.#dottedName))
        return invalid(`the field ${quote(field.name())} lies inside the reserved field ${this.#name}`);
    }
    return { document, member: hasState(metadata) ? this.#member(metadata, uuid) : "" };
  }

  /** A source that holds nothing but the metadata field. */
  sample(): string {
    return `{${this.#member({ revision: Buffer.alloc(16, 0xab), deleted: true }, "")}}`;
  }

  /** A failure is retryable when it is this build, and not the document, that is at fault. */
  decode(source: Buffer, version: string): Stored | Failure {
    const member = source.includes(this.#nameBytes) ? findMember(source, this.#nameBytes) : undefined;
    const metadata =
      member && this.#readField(parseJson(source.subarray(member.valueStart, member.closer)), version);
    if (metadata instanceof Failure) return metadata;
    const document = documentFromJson(member ? withoutMember(source, member) : source, "json");
    if (document instanceof Failure) {
      return new Failure(document.code, `the stored _source cannot be read: ${document.message}`);
    }
    return { document, metadata, version };
  }

  /** For the value of a stored metadata field. */
  isFlagged(value: unknown): boolean {
    const metadata = this.#readField(value, "");
    return !(metadata instanceof Failure) && metadata.deleted === true;
  }

  #member({ revision, born, deleted, marks }: Metadata, uuid: string): string {
    const birth = born === undefined ? "" : `${born}@${uuid}`;
    const state = spell(`${birth}${marks === undefined ? "" : `:${marks}`}`);
    let pieces = `${deleted ? `"${FLAG}",` : ""}"${state.slice(0, PIECE_LENGTH)}"`;
    for (let at = PIECE_LENGTH; at < state.length; at += PIECE_LENGTH) {
      pieces += `,"${state.slice(at, at + PIECE_LENGTH)}"`;
    }
    return `${this.#name}:{"revision":"${revision.toString("hex")}","state":[${pieces}]}`;
  }

  #readField(value: unknown, version: string): Metadata | Failure {
    const { format = 1, revision, state } = (value ?? {}) as StoredField;
    if (typeof format === "number" && format > 1) {
      return unavailable(
        `the document's ${this.#name} field has format ${format}, and this Sluice reads 1: upgrade it`,
      );
    }
    const text = Array.isArray(state) ? unspell(state.join("")) : undefined;
    const head = text === undefined ? null : STATE.exec(text);
    if (text === undefined || head === null || typeof revision !== "string") {
      return invalid(
        `the stored document has a ${this.#name} field that Sluice did not write: ` +
          "remove it, or give the Store another metadata field",
      );
    }
    const [prefix, flag, born, uuid] = head;
    return {
      revision: Buffer.from(revision, "hex"),
      marks: prefix.endsWith(":") ? text.slice(prefix.length) : undefined,
      // A reindex copies the field. Held against another index's generations, the document would pass for a stale insert.
      born: uuid !== undefined && version.startsWith(uuid) ? Number(born) : undefined,
      deleted: flag ? true : undefined,
    };
  }
}

function spell(text: string): string {
  const bytes = Buffer.from(text);
  const digits = Buffer.allocUnsafe(bytes.length * 2);
  for (let n = 0; n < bytes.length; n++) {
    const byte = bytes[n] as number;
    digits[2 * n] = DIGITS[byte >> 4] as number;
    digits[2 * n + 1] = DIGITS[byte & 15] as number;
  }
  return digits.toString("latin1");
}

function unspell(spelt: string): string | undefined {
  if (spelt.length % 2 !== 0) return undefined;
  const bytes = Buffer.allocUnsafe(spelt.length / 2);
  for (let n = 0; n < bytes.length; n++) {
    const high = DIGIT_VALUES[spelt.charCodeAt(2 * n)] ?? -1;
    const low = DIGIT_VALUES[spelt.charCodeAt(2 * n + 1)] ?? -1;
    if ((high | low) < 0) return undefined;
    bytes[n] = (high << 4) | low;
  }
  return bytes.toString();
}
