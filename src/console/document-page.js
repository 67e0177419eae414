import { parse } from "./api.js";

const PREVIEW_CHARS = 200;
const ITEM = /^\{"uri":("(?:[^"\\]|\\.)*"),"document":/;

/** @typedef {{ documents: { uri: string, preview: string }[], skipped?: number, next_cursor: string | null }} DocumentPage */

/**
 * A scan's answer has each document on a line of its own. The start of each is cut from the text, since `JSON.parse`
 * would change its digits.
 * @param {string} text
 * @returns {DocumentPage}
 */
export function documentPage(text) {
  const [opening = "", ...lines] = text.split("\n");
  const rest = /** @type {DocumentPage} */ (parse(opening + lines.pop()));
  const documents = lines.flatMap((line) => {
    const [start, uri] = ITEM.exec(line) ?? [];
    if (!start || !uri) return [];
    const whole = line.slice(start.length, line.lastIndexOf("}"));
    const preview = whole.length > PREVIEW_CHARS ? `${whole.slice(0, PREVIEW_CHARS)}…` : whole;
    return { uri: String(parse(uri)), preview };
  });
  return { ...rest, documents };
}
