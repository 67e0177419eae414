// Finds where JSON values begin and end without reading them, so that a document's bytes stay as they are.
import { BACKSLASH, CLOSE_BRACE, COMMA, OPEN_BRACE, QUOTE } from "../../model/codec/json-scanner.js";

/** Setting this bit makes a square bracket a brace. */
const BRACKET_BIT = 0x20;

interface Member {
  /** The `{` or `,` before it. */
  readonly opener: number;
  readonly valueStart: number;
  /** The `,` or `}` after it. */
  readonly closer: number;
}

/** The position of the `,`, `}` or `]` that follows the value at `start`, or the length if there is none. */
export function endOfValue(bytes: Buffer, start: number): number {
  let depth = 0;
  for (let at = start; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (byte === QUOTE) at = closingQuote(bytes, at);
    else if ((byte | BRACKET_BIT) === OPEN_BRACE) depth++;
    else if ((byte | BRACKET_BIT) === CLOSE_BRACE ? depth-- === 0 : byte === COMMA && depth === 0) return at;
  }
  return bytes.length;
}

function closingQuote(bytes: Buffer, opening: number): number {
  let at = opening + 1;
  // Names and short values end soon. For long text the native search is worth its call.
  for (const near = Math.min(at + 48, bytes.length); at < near; at++) {
    if (bytes[at] === QUOTE) return at;
    if (bytes[at] === BACKSLASH) at++;
  }
  while ((at = bytes.indexOf(QUOTE, at)) >= 0) {
    let escapes = 0;
    while (bytes[at - 1 - escapes] === BACKSLASH) escapes++;
    if (escapes % 2 === 0) return at;
    at++;
  }
  return bytes.length;
}

/** The first member of an object whose name is spelt exactly as `quotedName`, which has both its quotes. */
export function findMember(object: Buffer, quotedName: Buffer): Member | undefined {
  let opener = object.indexOf(OPEN_BRACE);
  for (;;) {
    let nameStart = opener + 1;
    while (nameStart < object.length && object[nameStart] !== QUOTE) nameStart++;
    if (nameStart >= object.length) return undefined;
    const closer = endOfValue(object, nameStart);
    if (startsWith(object, nameStart, quotedName))
      return { opener, valueStart: object.indexOf(":", nameStart + quotedName.length) + 1, closer };
    opener = closer;
  }
}

export function startsWith(bytes: Buffer, start: number, prefix: Buffer): boolean {
  for (let n = 0; n < prefix.length; n++) if (bytes[start + n] !== prefix[n]) return false;
  return true;
}

export function withoutMember(object: Buffer, { opener, closer }: Member): Buffer {
  const first = object[opener] === OPEN_BRACE;
  const resume = first && object[closer] === COMMA ? closer + 1 : closer;
  return Buffer.concat([object.subarray(0, first ? opener + 1 : opener), object.subarray(resume)]);
}

/** Undefined for text that is not JSON. For the cluster's own words only: it rounds numbers and reorders keys. */
export function parseJson(text: Buffer | string): unknown {
  try {
    return JSON.parse(text.toString());
  } catch {
    return undefined;
  }
}

export const SOURCE_MEMBER = Buffer.from(',"_source":');

/** Cuts each `_source` out of a reply, and parses only what is left. There its place among the sources stands for it. */
export function cutSources(body: Buffer): { envelope: unknown; sources: Buffer[] } {
  const sources: Buffer[] = [];
  let text = "";
  let from = 0;
  // Inside a string a quote is escaped, so these bytes can only be the member itself.
  for (let at; (at = body.indexOf(SOURCE_MEMBER, from)) >= 0;) {
    const start = at + SOURCE_MEMBER.length;
    text += body.toString("utf8", from, start) + String(sources.length);
    from = endOfValue(body, start);
    sources.push(body.subarray(start, from));
  }
  return { envelope: parseJson(text + body.toString("utf8", from)), sources };
}
