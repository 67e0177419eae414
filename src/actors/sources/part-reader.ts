import { BsonWalker } from "../../model/codec/bson-walker.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { FORMAT_NAMES, type FormatName, FORMATS } from "./formats/catalog.js";
import { sampleJson } from "./formats/documents.js";
import type { Change, Decoder, Headers, Part, ReadRules, Value } from "./formats/format.js";
import { framingOf } from "./formats/framing.js";
import { isPrintable } from "./formats/scalars.js";
import { DEFAULT_PLACEHOLDER } from "./unavailable-columns.js";

/** Looking costs more than decoding, so after the first records only one in so many is looked at. */
const FIRST_LOOKS = 200;
const LOOK_EVERY = 4096;

export interface PartSetup {
  readonly format: FormatName;
  readonly part: Part;
  /** The part is read through the source's registry, if it names a schema there. */
  readonly registered: boolean;
  /** Its user does something about Debezium's placeholders. */
  readonly knowsPlaceholders: boolean;
  readonly warn: (message: string) => void;
}

/** A format's decoder for one part of a source's records, with advice for records that are of another format. */
export class PartReader {
  readonly format: FormatName;
  readonly #decoder: Decoder;
  readonly #setup: PartSetup;
  readonly #setting: string;
  #looks = 0;
  #untilLook = 0;

  constructor(decoder: Decoder, setup: PartSetup) {
    this.format = setup.format;
    this.#decoder = decoder;
    this.#setup = setup;
    this.#setting = setup.part === "value" ? "format" : `${setup.part}_format`;
  }

  get readsChanges(): boolean {
    return this.#decoder.readChange !== undefined;
  }

  /** Undefined when the bytes can be read at once. A failure that is retryable is an outage. */
  load(bytes: Buffer | null, headers: Headers): Promise<Failure | undefined> | undefined {
    return bytes ? this.#decoder.load?.(bytes, headers) : undefined;
  }

  read(bytes: Buffer, rules: ReadRules, headers: Headers): Value | Failure {
    const looks = this.#isDue();
    // A look reads JSON too, which would overwrite a borrowed document.
    const value = this.#decoder.read(bytes, looks ? { ...rules, borrowed: false } : rules, headers);
    if (value instanceof Failure) return this.#explain(value, bytes, headers);
    if (looks) this.#look(bytes, headers, value);
    return value;
  }

  /** For a user that takes the bytes as they are, and so does not call `read`. */
  watch(bytes: Buffer, headers: Headers): void {
    if (this.#isDue()) this.#look(bytes, headers, null);
  }

  readChange(bytes: Buffer, rules: ReadRules, headers: Headers): Change | null | Failure {
    invariant(this.#decoder.readChange !== undefined, "only a format of change events is asked for one");
    const change = this.#decoder.readChange(bytes, rules, headers);
    return change instanceof Failure ? this.#explain(change, bytes, headers) : change;
  }

  #explain(failure: Failure, bytes: Buffer, headers: Headers): Failure {
    if (failure.retryable) return failure;
    const { part, format } = this.#setup;
    const reason =
      bytes.length === 0 && part === "value" ? "It is empty, and only null deletes." : failure.message;
    return this.advised(
      new Failure(failure.code, `The ${part} cannot be read as ${format}. ${reason}`),
      bytes,
      headers,
    );
  }

  /** The failure with what to set, when the bytes look like another format or lack only a registry. */
  advised(failure: Failure, bytes: Buffer, headers: Headers): Failure {
    const { part, format, registered } = this.#setup;
    const isFramed = framingOf(bytes, headers, part) !== undefined;
    // The registry has said what the schema is, which beats a guess.
    if (isFramed && registered && this.#decoder.load) return failure;
    const guess = this.#guess(bytes, headers, null);
    // The fields of a key that is taken as text are those of its JSON.
    const isSame = guess?.format === format || (format === "string" && guess?.format === "json");
    if (!guess || (isSame && (registered || !isFramed))) return failure;
    const wanted = isFramed && format === "debezium" ? format : guess.format;
    const advice = `The ${part} looks like ${guess.what}: set \`${this.#setting}: ${wanted}\`${guess.needs}.`;
    return new Failure(failure.code, `${failure.message.replace(/\.$/, "")}. ${advice}`);
  }

  #isDue(): boolean {
    if (--this.#untilLook > 0) return false;
    this.#untilLook = ++this.#looks < FIRST_LOOKS ? 1 : LOOK_EVERY;
    return true;
  }

  /** Warns of a record that was read without failing, but seems to be of another format. */
  #look(bytes: Buffer, headers: Headers, value: Value): void {
    const { part, format, knowsPlaceholders, warn } = this.#setup;
    const guess = this.#guess(bytes, headers, value);
    if (guess && FORMATS[guess.format].passesFor?.includes(format)) {
      const control = format === "string" && !isPrintable(bytes) ? " has control bytes and" : "";
      const what = guess.what.replace(/ \(schema .*\)/, "");
      warn(
        `A ${part}${control} looks like ${what}, but is read as ${format}. Set \`${this.#setting}: ${guess.format}\`${guess.needs}.`,
      );
    } else if (part === "value" && !knowsPlaceholders && bytes.includes(DEFAULT_PLACEHOLDER)) {
      warn(
        "A value holds Debezium's placeholder for a column that it did not send, and the placeholder is stored. " +
          `Set \`unavailable_value: ${DEFAULT_PLACEHOLDER}\` to keep what the document has.`,
      );
    }
  }

  #guess(bytes: Buffer, headers: Headers, value: Value) {
    const document = sampleJson(bytes) ?? (value instanceof BsonWalker ? undefined : (value ?? undefined));
    const sample = { part: this.#setup.part, bytes, headers, document };
    for (const format of FORMAT_NAMES) {
      const found = FORMATS[format].recognise?.(sample);
      if (found) return { format, what: found.what, needs: found.needs ? `, with ${found.needs}` : "" };
    }
    return undefined;
  }
}
