// The library is no module: each program gets the definitions that it uses, and no others. So a route's stored
// definition is whole, and a feed's expression, whose chunk runs for each document, pays for little.

import { GROUPS } from "./library/groups.js";
import { LOGIC } from "./library/logic.js";
import { NUMBERS } from "./library/numbers.js";
import { ROWS } from "./library/rows.js";
import { TEXT } from "./library/text.js";
import { TIMES } from "./library/times.js";
import { VALUES } from "./library/values.js";

interface Definition {
  readonly name: string;
  readonly code: string;
  readonly mentions: ReadonlySet<string>;
}

const NOT_A_NAME = String.raw`--.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\.\.+|[.:]\w+`;
const TOKEN = new RegExp(`${NOT_A_NAME}|([A-Za-z_]\\w*)( =(?!=))?`, "g");

/** The names that the code reads. Of those that it only assigns, just `doing` is the library's: the rest are fields. */
function mentionsOf(code: string): Set<string> {
  const tokens = [...code.matchAll(TOKEN)];
  return new Set(
    tokens.flatMap(([, name, assigned]) => (name && (!assigned || name === "doing") ? name : [])),
  );
}

/** Definitions are parted by an empty line, and each uses only those before it. */
export const LIBRARY: readonly Definition[] = [LOGIC, NUMBERS, TEXT, TIMES, VALUES, GROUPS, ROWS]
  .flatMap((part) => part.trim().split(/\n{2,}/))
  .map((code) => ({
    name: /^local (?:function )?(\w+)/m.exec(code)?.[1] ?? "",
    code,
    mentions: mentionsOf(code),
  }));

export function definitionsFor(code: string): Definition[] {
  const wanted = mentionsOf(code);
  const used: Definition[] = [];
  for (const definition of LIBRARY.toReversed()) {
    if (!wanted.has(definition.name)) continue;
    used.unshift(definition);
    for (const name of definition.mentions) wanted.add(name);
  }
  return used;
}

export function link(code: string): string {
  return [...definitionsFor(code).map((definition) => definition.code), code].join("\n\n");
}
