// A program is **linked** by appending the libraries that it requires, directly or not, as one line of comment. Its
// source is then all that it runs. So whatever carries, stores or compares a program's text (a Log record, a source's
// definition, the cache) does so for its libraries too, and a changed library makes a different program.

import { z } from "zod";
import { type Failure, invalid } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import { suggestion } from "../../model/spelling.js";

/** The source of each library, by the name that `require` takes. */
export type Libraries = ReadonlyMap<string, string>;

/** Lua cuts the name of a longer file short in its messages. */
export const LIBRARY_NAME = /^(?=.{1,50}$)[\w-]+(\.[\w-]+)*$/;
const TRAILER = "\n--sluice:libraries:1 ";
const LINKED = z.array(z.tuple([z.string().regex(LIBRARY_NAME), z.string()]));

const LONG_BRACKET = String.raw`(?:--)?\[(=*)\[[^]*?(?:\]\1\]|$)`;
const QUOTED = String.raw`"(?:\\[^]|[^"\\])*"?|'(?:\\[^]|[^'\\])*'?`;
const LITERAL_ARGUMENT = String.raw`\s*(?:\(\s*(["'])([\w./-]+)\3\s*\)|(["'])([\w./-]+)\5)`;
/** Comments, strings and fields are matched only so that a `require` within them is passed over. */
const PASSED_OVER = String.raw`${LONG_BRACKET}|--.*|${QUOTED}|\.\.|[.:]\s*\w+`;
const TOKEN = new RegExp(String.raw`${PASSED_OVER}|\b(require)\b(?:${LITERAL_ARGUMENT})?`, "g");
/** A name after `local`, a brace or a comma is a local or a field. */
const ASSIGNMENT = new RegExp(
  String.raw`${PASSED_OVER}|(?:\blocal\b|[{,])(?:\s|--(?!\[).*)*\w*|\b(sluice|print|require)\s*=(?!=)`,
  "g",
);

export function libraryFile(name: string): string {
  return `lib/${name.replaceAll(".", "/")}.lua`;
}

/** The library's globals that a script assigns to. They are its own, and start as nil: `print = (print or 0) + 1`. */
export function ownGlobals(source: string): string[] {
  if (!/\b(sluice|print|require)\s*=/.test(source)) return [];
  return [...new Set([...source.matchAll(ASSIGNMENT)].flatMap((match) => match[2] ?? []))];
}

/** Source that requires nothing is returned as it is. A failure is the rest of a sentence about the program. */
export function link(source: string, libraries: Libraries): string | Failure {
  if (!source.includes("require") || source.includes(TRAILER)) return source;
  const linked = new Map<string, string>();
  const pending = [{ text: source, place: "" }];
  for (const { text, place } of pending) {
    const uses = [...text.matchAll(TOKEN)].filter((match) => match[2] !== undefined);
    // Text that does anything else with the word may have a function of its own by that name.
    const isOurs = uses.every((use) => (use[4] ?? use[6]) !== undefined);
    for (const use of uses) {
      const name = use[4] ?? use[6] ?? "";
      const library = libraries.get(name);
      if (library === undefined && isOurs) {
        const line = text.slice(0, use.index).split("\n").length;
        const hint = suggestion(name, [...libraries.keys()]);
        return invalid(
          `requires ${quote(name)} at line ${line}${place}, but there is no ${libraryFile(name)}.${hint}`,
        );
      }
      if (library === undefined || linked.has(name)) continue;
      linked.set(name, library);
      pending.push({ text: library, place: ` of ${libraryFile(name)}` });
    }
  }
  return linked.size === 0 ? source : source + TRAILER + JSON.stringify([...linked]);
}

/** For text that nobody has checked: a `require` that finds no library then fails only if it runs. */
export function linkIfFound(source: string, libraries: Libraries): string {
  const linked = libraries.size === 0 ? source : link(source, libraries);
  return typeof linked === "string" ? linked : source;
}

/** The text that `link` was given. */
export function unlinked(source: string): string {
  const at = source.lastIndexOf(TRAILER);
  return at < 0 || source.includes("\n", at + 1) ? source : source.slice(0, at);
}

/** What `link` appended, which more lines follow if it was to an expression. Any other such line is only a comment. */
export function linkedLibraries(source: string): Libraries {
  const at = source.lastIndexOf(TRAILER);
  if (at < 0) return new Map();
  try {
    const [line = ""] = source.slice(at + TRAILER.length).split("\n", 1);
    return new Map(LINKED.parse(JSON.parse(line)));
  } catch {
    return new Map();
  }
}
