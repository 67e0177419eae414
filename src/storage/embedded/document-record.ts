import { createHash } from "node:crypto";
import type { Document } from "../../model/document.js";
import type { Metadata } from "../store.js";

// A record is: revision (16 bytes), flags (1), born (float64), the lengths of the key (uint16) and of the
// marks (uint32), then the key where the lmdb key holds only its hash, the marks, and the document.
const FLAGS_AT = 16;
const BORN_AT = 17;
const KEY_LENGTH_AT = 25;
const MARKS_LENGTH_AT = 27;
const HEADER_BYTES = 31;

const HAS_MARKS = 1;
const HAS_BORN = 2;
const DELETED = 4;

const MAX_PLAIN_CHARACTERS = 240;

/** lmdb keys are short, so a long path or key stands there as a hash. No canonical URI has a `#`. */
export function shortened(text: string): string {
  return text.length <= MAX_PLAIN_CHARACTERS
    ? text
    : `#${createHash("sha256").update(text).digest("base64url")}`;
}

/** What the lmdb keys of one path start with. No canonical URI has a space. */
export function pathPrefix(path: string): string {
  return `${shortened(path)} `;
}

export function encodeRecord(typedKey: string, document: Document, metadata: Metadata): Buffer {
  const { revision, marks, born, deleted } = metadata;
  const longKey = typedKey.length > MAX_PLAIN_CHARACTERS ? typedKey : "";
  const marksBytes = marks === undefined ? 0 : Buffer.byteLength(marks);
  const marksAt = HEADER_BYTES + longKey.length;
  const record = Buffer.allocUnsafe(marksAt + marksBytes + document.length);
  record.set(revision);
  record[FLAGS_AT] =
    (marks === undefined ? 0 : HAS_MARKS) | (born === undefined ? 0 : HAS_BORN) | (deleted ? DELETED : 0);
  record.writeDoubleLE(born ?? 0, BORN_AT);
  record.writeUInt16LE(longKey.length, KEY_LENGTH_AT);
  record.writeUInt32LE(marksBytes, MARKS_LENGTH_AT);
  if (longKey) record.write(longKey, HEADER_BYTES, "latin1");
  if (marks) record.write(marks, marksAt);
  record.set(document, marksAt + marksBytes);
  return record;
}

export function revisionOf(record: Buffer): Buffer {
  return record.subarray(0, FLAGS_AT);
}

export function marksOf(record: Buffer): string | undefined {
  return record.readUInt8(FLAGS_AT) & HAS_MARKS
    ? record.toString("utf8", marksAt(record), documentAt(record))
    : undefined;
}

/** The typed key, where the lmdb key holds only its hash. */
export function longKeyOf(record: Buffer): string {
  return record.toString("latin1", HEADER_BYTES, marksAt(record));
}

export function isFlagged(record: Buffer): boolean {
  return (record.readUInt8(FLAGS_AT) & DELETED) !== 0;
}

/** It shares the record's memory. One that lmdb has lent is longer than its `length` says, hence the end. */
export function documentOf(record: Buffer): Document {
  return record.subarray(documentAt(record), record.length);
}

/** The parts share the record's memory. */
export function decodeRecord(record: Buffer): { document: Document; metadata: Metadata } {
  const flags = record.readUInt8(FLAGS_AT);
  return {
    document: record.subarray(documentAt(record)),
    metadata: {
      revision: revisionOf(record),
      marks: marksOf(record),
      born: flags & HAS_BORN ? record.readDoubleLE(BORN_AT) : undefined,
      deleted: flags & DELETED ? true : undefined,
    },
  };
}

function marksAt(record: Buffer): number {
  return HEADER_BYTES + record.readUInt16LE(KEY_LENGTH_AT);
}

function documentAt(record: Buffer): number {
  return marksAt(record) + record.readUInt32LE(MARKS_LENGTH_AT);
}
