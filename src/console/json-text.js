/** A page stays quick with this much text in one element. */
export const MAX_SHOWN_CHARS = 200_000;
/** Deeper levels are indented no further, so that they do not use up the room with spaces. */
const MAX_INDENT = 24;

/** A string, which may be cut short; an empty container; punctuation; or a number or literal. */
const TOKEN = /"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;

/**
 * Lays out the JSON value that `text` starts with. Only white space changes: the value is never parsed, so its digits,
 * its order of fields and any repeated key stay as they are.
 * @param {string} text
 * @returns {{ text: string, cut: boolean }}
 */
export function indentJson(text) {
  let laidOut = "";
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  for (const [token] of text.slice(0, MAX_SHOWN_CHARS + 1).matchAll(TOKEN)) {
    if (token === "{" || token === "[") {
      depth++;
      laidOut += token + newLine();
    } else if (token === "}" || token === "]") {
      depth--;
      laidOut += newLine() + token;
    } else {
      laidOut += token === "," ? `,${newLine()}` : token === ":" ? ": " : token;
    }
    if (depth === 0 || laidOut.length > MAX_SHOWN_CHARS) break;
  }
  return { text: laidOut.slice(0, MAX_SHOWN_CHARS), cut: depth > 0 || laidOut.length > MAX_SHOWN_CHARS };
}
