// A cursor is a position in a Store, which its caller keeps between pages: a format version, a checksum, the position.
// The checksum covers what was asked as well, so a cursor that is damaged or comes from another scan is refused, rather
// than taken for some other place. It holds no secret, so that any process can go on from it, at any time. Whoever
// computes one gains only another place to start from, in a scan that they may make anyway.

import { createHash } from "node:crypto";
import { Failure } from "../model/failure.js";
import { BadField } from "./refusal.js";

export const MAX_CURSOR_BYTES = 64 * 1024;

const FORMAT = 1;
const HEAD_BYTES = 1 + 16;

export const FOREIGN_CURSOR = new BadField(
  "INVALID_ARGUMENT",
  "cursor",
  "The cursor is damaged, or belongs to another scan. Repeat the request that gave it, and change only the page's size.",
);

/** `scan` is all that must stay the same from page to page. */
export function sealCursor(scan: string, position: Buffer): Buffer {
  const checksum = createHash("sha256").update(JSON.stringify(scan)).update(position).digest();
  return Buffer.concat([Buffer.of(FORMAT), checksum.subarray(0, HEAD_BYTES - 1), position]);
}

export function openCursor(scan: string, cursor: Buffer): Buffer | Failure {
  const position = cursor.subarray(HEAD_BYTES);
  return cursor.length <= MAX_CURSOR_BYTES && sealCursor(scan, position).equals(cursor)
    ? position
    : FOREIGN_CURSOR;
}

/** A position as the text that HTTP carries. */
export function sealCursorText(scan: string, position: string): string {
  return sealCursor(scan, Buffer.from(position)).toString("base64url");
}

export function openCursorText(scan: string, cursor: string): string | Failure {
  const bytes = cursorBytes(cursor);
  const position = bytes instanceof Failure ? bytes : openCursor(scan, bytes);
  return position instanceof Failure ? position : position.toString();
}

/** Decoding passes over what is not base64url, and would take a damaged cursor for none. */
export function cursorBytes(text: string): Buffer | Failure {
  const bytes = Buffer.from(text, "base64url");
  return bytes.toString("base64url") === text ? bytes : FOREIGN_CURSOR;
}
