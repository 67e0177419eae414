// A topic's records as JSON, in both directions. A value is the JSON text that was sent, byte for byte, so a source reads
// what a Kafka producer would have given it. Bytes that are no JSON, or no text, go as base64 under a name of their own.

import { isUtf8 } from "node:buffer";
import { BadInput } from "../codec/bad-input.js";
import { checkJson, itemsOf, membersOf } from "../codec/json-members.js";
import { OPEN_BRACE, OPEN_BRACKET, QUOTE } from "../codec/json-scanner.js";
import { fitsRfc3339, parseRfc3339 } from "../codec/rfc3339.js";
import { Failure, invalid, tooLarge } from "../failure.js";
import { quote } from "../quote.js";
import { MARKER_HEADER } from "../records/marker.js";
import { suggestion } from "../spelling.js";

export interface SentRecord {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers: Readonly<Record<string, Buffer>>;
  /** Undefined leaves it to the Log's clock. */
  readonly timeMs: number | undefined;
}

export interface ShownRecord {
  readonly offset: number;
  readonly timestampMs: number;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers: Readonly<Record<string, Buffer | undefined>>;
}

const PARTS = ["key", "value", "headers"];
const MEMBERS = [...PARTS, ...PARTS.map((part) => `${part}_base64`), "timestamp"];
/** More than any spelling of a record that a Log takes. */
const MAX_RECORD_TEXT_BYTES = 8 * 1024 * 1024;
const NULL = Buffer.from("null");

/** A body of the form `{ records: [...] }`. A record that is wrong fails alone. */
export function readRecords(body: Buffer, maxRecords: number): (SentRecord | Failure)[] | Failure {
  const records: (SentRecord | Failure)[] = [];
  try {
    for (const [name, list] of membersOf(body)) {
      if (name !== "records" || list[0] !== OPEN_BRACKET)
        return invalid('The body must be {"records": [...]}.');
      for (const item of itemsOf(list)) {
        if (records.push(readRecord(item)) > maxRecords)
          return tooLarge(`A request takes at most ${maxRecords} records (limits.max_operations).`);
      }
    }
  } catch (error) {
    return BadInput.failure(error);
  }
  return records.length > 0 ? records : invalid("`records` must hold at least one record.");
}

/** The text must be valid JSON. */
export function readRecord(text: Buffer): SentRecord | Failure {
  if (text[0] !== OPEN_BRACE) return invalid('A record must be an object, such as {"key": "a", "value": {}}');
  if (text.length > MAX_RECORD_TEXT_BYTES) return tooLarge(`A record of ${text.length} bytes is too large`);
  if (!isUtf8(text)) return invalid("The record is not UTF-8");
  const given = new Map<string, Buffer>();
  for (const [name, value] of membersOf(text)) {
    if (!MEMBERS.includes(name))
      return invalid(`A record has no ${quote(name)}.${suggestion(name, MEMBERS)}`);
    if (given.has(name)) return invalid(`The record has \`${name}\` twice`);
    given.set(name, value);
  }
  if (!given.has("value") && !given.has("value_base64"))
    return invalid("The record has no `value`. A tombstone says `null`");
  const key = partOf(given, "key", (json) => (json[0] === QUOTE ? textOf(parse(json), "key") : json));
  if (key instanceof Failure) return key;
  const value = partOf(given, "value", (json) => json);
  if (value instanceof Failure) return value;
  const headers = headersOf(given);
  if (headers instanceof Failure) return headers;
  const timeMs = timeOf(parse(given.get("timestamp") ?? NULL));
  return timeMs instanceof Failure ? timeMs : { key, value, headers, timeMs };
}

function partOf(
  given: ReadonlyMap<string, Buffer>,
  part: string,
  read: (json: Buffer) => Buffer | Failure,
): Buffer | null | Failure {
  const [plain, coded] = [given.get(part), given.get(`${part}_base64`)];
  if (plain && coded) return invalid(`The record has both \`${part}\` and \`${part}_base64\``);
  if (coded) return bytesOf(parse(coded), `${part}_base64`);
  return !plain || plain.equals(NULL) ? null : read(plain);
}

function headersOf(given: ReadonlyMap<string, Buffer>): Record<string, Buffer> | Failure {
  const headers = Object.create(null) as Record<string, Buffer>;
  for (const [member, read] of [
    ["headers", textOf],
    ["headers_base64", bytesOf],
  ] as const) {
    const json = given.get(member) ?? NULL;
    if (json.equals(NULL)) continue;
    if (json[0] !== OPEN_BRACE) return invalid(`\`${member}\` must be an object`);
    for (const [name, value] of membersOf(json)) {
      if (name === MARKER_HEADER) return invalid(`The header ${MARKER_HEADER} is Sluice's own`);
      const bytes = read(parse(value), `${member}.${name.slice(0, 100)}`);
      if (bytes instanceof Failure) return bytes;
      headers[name] = bytes;
    }
  }
  return headers;
}

function timeOf(given: unknown): number | undefined | Failure {
  if (given === null) return undefined;
  const ms = typeof given === "string" ? parseRfc3339(given) : given;
  return typeof ms === "number" && Number.isInteger(ms) && ms >= 0 && fitsRfc3339(ms)
    ? ms
    : invalid("`timestamp` must be whole milliseconds since 1970, or a time such as 2030-01-31T09:30:00Z");
}

function textOf(given: unknown, member: string): Buffer | Failure {
  return typeof given === "string" && !/\p{Surrogate}/u.test(given)
    ? Buffer.from(given)
    : invalid(`\`${member}\` must be Unicode text`);
}

function bytesOf(given: unknown, member: string): Buffer | Failure {
  const bytes = typeof given === "string" ? Buffer.from(given, "base64") : undefined;
  return bytes && bytes.toString("base64") === given ? bytes : invalid(`\`${member}\` must be padded base64`);
}

const parse = (json: Buffer): unknown => JSON.parse(json.toString());

/** One line. Less its `partition` and `offset`, `readRecord` takes it back. */
export function recordJson(partition: number, record: ShownRecord): string {
  const { offset, timestampMs, key, value } = record;
  const [texts, others]: [[string, string][], [string, string][]] = [[], []];
  for (const [name, bytes = Buffer.alloc(0)] of Object.entries(record.headers)) {
    if (isUtf8(bytes)) texts.push([name, bytes.toString()]);
    else others.push([name, bytes.toString("base64")]);
  }
  const head = JSON.stringify({
    partition,
    offset,
    timestamp: timestampMs,
    ...(key && !isUtf8(key) ? { key_base64: key.toString("base64") } : { key: key && key.toString() }),
    ...(texts.length > 0 && { headers: Object.fromEntries(texts) }),
    ...(others.length > 0 && { headers_base64: Object.fromEntries(others) }),
  });
  const json = value ? oneLine(value) : "null";
  const last = json === undefined ? `"value_base64":"${value?.toString("base64")}"` : `"value":${json}`;
  return `${head.slice(0, -1)},${last}}`;
}

/** Undefined for what is no JSON, and for the text `null`, which would pass for a tombstone. */
function oneLine(value: Buffer): string | undefined {
  try {
    checkJson(value);
  } catch (error) {
    if (error instanceof BadInput) return undefined;
    throw error;
  }
  // In valid JSON a line break can only be white space.
  const text = value
    .toString()
    .replace(/[\r\n]/g, " ")
    .trim();
  return isUtf8(value) && text !== "null" ? text : undefined;
}
