import { isUtf8 } from "node:buffer";
import { type Address, MAX_URI_BYTES, parseAddress } from "../address.js";
import { ByteWriter } from "../codec/byte-writer.js";
import { reused } from "../codec/reused.js";
import type { Dialect } from "../document.js";
import { Failure, invalid } from "../failure.js";
import { writeJsonDocument } from "../codec/json-writer.js";
import { inlineProgram, parseRecordValue } from "../wire/operation-reader.js";
import type { Operation, Program } from "../operation.js";
import { quote } from "../quote.js";
import { isSinkRecord, readSinkRecord } from "./sink-record.js";
import type { RequestContext } from "../wire/request-context.js";
import { fitsRfc3339, parseRfc3339 } from "../codec/rfc3339.js";

// A record of a Store's Log has the URI for its key, and one operation in JSON for its value, or null to delete.
// A value that states no version is of version 1, so that other producers need not know of versions.
// Version 2 says that the record has a key's header. A reader of version 1 would apply each copy of it, so it must refuse.
// Version 3 is a message (message.ts).

const LOG_RECORD_VERSION = 3;

const HEAD = '{"version":1,"accepted_at":';
const KEYED_HEAD = '{"version":2,"accepted_at":';
const MAX_KNOWN_PROGRAMS = 64;

const out = reused(new ByteWriter());
/** The operations of a request mostly begin alike, and a program's source is long. */
let lastHead:
  { atMs: number; keyed: boolean; action: string; program: Program | undefined; bytes: Buffer } | undefined;

export function encodeRecordValue(
  operation: Operation,
  dialect: Dialect,
  acceptedAtMs: number,
  keyed = false,
): Buffer {
  const { action } = operation;
  const program = action === "merge" ? operation.program : undefined;
  if (
    lastHead?.atMs !== acceptedAtMs ||
    lastHead.keyed !== keyed ||
    lastHead.action !== action ||
    lastHead.program !== program
  ) {
    const lua = program
      ? `,"program":${JSON.stringify(program.name)},"source":${JSON.stringify(program.source)}`
      : "";
    const text = `${keyed ? KEYED_HEAD : HEAD}${acceptedAtMs},"action":"${action}"${lua}${action === "delete" ? "" : ',"document":'}`;
    lastHead = { atMs: acceptedAtMs, keyed, action, program, bytes: Buffer.from(text) };
  }
  out.reset();
  out.copy(lastHead.bytes);
  if (action !== "delete") writeJsonDocument(out, operation.document, dialect);
  out.text("}");
  return out.take();
}

/** With a Merge's program by its name alone, so that the record runs it as it is when the record is read. */
export function encodeNamedOperation(operation: Operation, dialect: Dialect, acceptedAtMs: number): Buffer {
  out.reset();
  out.text(`${HEAD}${acceptedAtMs},"action":"${operation.action}"`);
  if (operation.action === "merge") out.text(`,"program":${JSON.stringify(operation.program.name)}`);
  if (operation.action !== "delete") {
    out.text(',"document":');
    writeJsonDocument(out, operation.document, dialect);
  }
  out.text("}");
  return out.take();
}

/** Undefined unless Sluice published the record. */
export function acceptanceTimeOf(value: Buffer | null | undefined): number | undefined {
  const text = value?.toString("latin1", 0, HEAD.length + 16);
  return text?.startsWith(HEAD) || text?.startsWith(KEYED_HEAD)
    ? parseInt(text.slice(HEAD.length), 10)
    : undefined;
}

export interface RecordedOperation {
  readonly operation: Operation;
  /** Undefined when the record does not say. */
  readonly acceptedAtMs: number | undefined;
}

/** The record may be sound: a later Sluice, or one with other programs or limits, might run it. */
export class Unsupported {
  constructor(
    readonly address: Address,
    readonly failure: Failure,
  ) {}
}

/** Reads the records of one Store's Log, whoever produced them. */
export class LogRecordReader {
  readonly #store: string;
  readonly #context: RequestContext;
  /** Lets every `source` through, so that `#program` can judge it. */
  readonly #anySource: RequestContext;
  /** Records that share one Program object spare the Lua cache from hashing the source of each. */
  readonly #programs = new Map<string, Program>();

  constructor(store: string, context: RequestContext) {
    this.#store = store;
    this.#context = context;
    this.#anySource = {
      target: (name) => context.target(name),
      program: (name) => context.program(name),
      limits: { ...context.limits, maxProgramBytes: Infinity },
      inlinePrograms: true,
    };
  }

  read(key: Buffer | null, value: Buffer | null): RecordedOperation | Unsupported | Failure {
    if (value !== null && isSinkRecord(value)) return this.#ofSink(value);
    if (value !== null && value.length >= 5 && value[0] === 0) {
      return invalid(
        `The value looks like schema registry framing (schema ${value.readUInt32BE(1)}), but a Store's Log ` +
          "takes JSON. Read such records through a source with `format: avro`.",
      );
    }
    const address = this.#address(key);
    if (address instanceof Failure) return address;
    if (value === null) {
      const operation = { action: "delete", address, returnDocument: false } as const;
      return this.#context.target(this.#store)?.check(address) ?? { operation, acceptedAtMs: undefined };
    }
    if (value.length === 0)
      return invalid("The value is empty. Send an operation in JSON, or null to delete.");

    const { operation, version, acceptedAt } = parseRecordValue(value, address, this.#anySource);
    if (version !== undefined && version > LOG_RECORD_VERSION) {
      const message = `The record has format version ${version}, and this Sluice reads ${LOG_RECORD_VERSION}.`;
      return new Unsupported(address, invalid(`${message} Upgrade it, and replay the record.`));
    }
    // Limits and reserved names change, so whether the record has been applied is for its document's marks to say.
    if (operation instanceof Failure)
      return this.#context.target(this.#store)?.check(address) ?? new Unsupported(address, operation);
    if (version !== undefined && version < 1) return invalid(`"version" is ${version}; the first is 1`);
    const acceptedAtMs = typeof acceptedAt === "string" ? (parseRfc3339(acceptedAt) ?? NaN) : acceptedAt;
    if (acceptedAtMs !== undefined && !(acceptedAtMs >= 0 && fitsRfc3339(acceptedAtMs))) {
      return invalid(
        '"accepted_at" must be milliseconds since 1970 or an RFC 3339 time, up to the year 9999',
      );
    }
    if (operation.action !== "merge") return { operation, acceptedAtMs };
    const program = this.#program(operation.program, version !== undefined);
    if (program instanceof Failure) return new Unsupported(address, program);
    const { action, returnDocument, document } = operation;
    return { operation: { action, address, returnDocument, document, program }, acceptedAtMs };
  }

  #ofSink(value: Buffer): RecordedOperation | Unsupported | Failure {
    const read = readSinkRecord(value, this.#store, this.#context);
    if (read instanceof Failure) return read;
    const { address, operation } = read;
    if (!(operation instanceof Failure)) return { operation, acceptedAtMs: undefined };
    return this.#context.target(this.#store)?.check(address) ?? new Unsupported(address, operation);
  }

  #address(key: Buffer | null): Address | Failure {
    if (key === null)
      return invalid(`The record has no key. Its key must be a URI, such as sink://${this.#store}/…`);
    if (key.length > MAX_URI_BYTES)
      return invalid(`The record's key has ${key.length} bytes: too many for a URI.`);
    const text = key.toString();
    if (text.includes("\ufffd") && !isUtf8(key))
      return invalid("The record's key is not UTF-8, so it is no URI.");
    const address = parseAddress(text);
    if (address instanceof Failure) return invalid(`The record's key must be a URI. ${address.message}`);
    if (address.store === this.#store) return address;
    return invalid(
      `The record is for the Store ${quote(address.store)}, but lies in the Log of ${quote(this.#store)}.`,
    );
  }

  #program(given: Program, versioned: boolean): Program | Failure {
    const { name, source } = given;
    const configured = this.#context.program(name);
    if (configured?.source === source) return configured;
    // Where only configured programs may run, one that was edited after acceptance runs as it is now.
    if (configured && versioned && !this.#context.inlinePrograms) return configured;
    const known = this.#programs.get(name);
    if (known?.source === source) return known;
    const program = inlineProgram(name, source, this.#context);
    if (program instanceof Failure) return program;
    if (this.#programs.size === MAX_KNOWN_PROGRAMS) this.#programs.clear();
    this.#programs.set(name, program);
    return program;
  }
}
