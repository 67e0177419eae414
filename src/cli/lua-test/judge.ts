import { documentToJson } from "../../model/codec/json-writer.js";
import { formatRfc3339 } from "../../model/codec/rfc3339.js";
import type { Dialect } from "../../model/document.js";
import { EXPIRY, type Timer } from "../../model/effects.js";
import { Failure } from "../../model/failure.js";
import { type Difference, differences } from "../../testing/differences.js";
import { about, listMismatches, mismatches } from "../../testing/matching.js";
import { CommandError } from "../command-error.js";
import type { GivenTimer, LuaCase } from "./cases.js";
import type { Executed } from "./execute.js";

/** How an execution differs from what its case expects. A failure that the case did not expect at all is thrown. */
export function judge(luaCase: LuaCase, outcome: Executed | Failure): Difference[] {
  const { refusal, error, encoding: dialect } = luaCase;
  if (outcome instanceof Failure) return judgeFailure(luaCase, outcome);
  const { result, expected } = outcome;
  const shown = result && documentToJson(result, dialect);
  if (refusal !== undefined || error !== undefined) {
    const actual = shown === undefined ? "no document" : `the result ${shown}`;
    return [{ field: refusal ? "refusal" : "error", expected: refusal ?? JSON.stringify(error), actual }];
  }
  const found = expected && result ? differences(expected, result, dialect) : [];
  if (luaCase.expected !== undefined && !expected !== !result)
    found.push({
      field: "the result",
      expected: expected && documentToJson(expected, dialect),
      actual: shown,
    });
  for (const kind of ["messages", "events"] as const) {
    const listed = luaCase[kind];
    // One lane: an execution sends them in the order in which its program does.
    if (listed) found.push(...listMismatches(kind, listed, outcome[kind], dialect, () => kind));
  }
  if (!luaCase.timers) return found;
  const timers = outcome.timers.map((timer) => spellTimer(timer, dialect));
  const nameOf = (json: string): string => (JSON.parse(json) as Partial<Timer>).name ?? EXPIRY;
  return [...found, ...listMismatches("timers", luaCase.timers.map(timerJson), timers, dialect, nameOf)];
}

function judgeFailure({ refusal, error, encoding }: LuaCase, { message, grounds }: Failure): Difference[] {
  if (refusal !== undefined && grounds)
    return about("refusal", mismatches(refusal, JSON.stringify(grounds), encoding, "refusal"));
  if (error === undefined || grounds)
    throw new CommandError(grounds ? `The program refused: ${JSON.stringify(grounds)}` : message);
  return message.includes(error)
    ? []
    : [{ field: "error", expected: JSON.stringify(error), actual: JSON.stringify(message) }];
}

/** As a case would list it. */
export function spellTimer({ name, atMs, program, document }: Timer, dialect: Dialect): string {
  return timerJson({
    name,
    atMs,
    program,
    document: program === undefined ? undefined : document && documentToJson(document, dialect),
  });
}

function timerJson({ name, atMs, program, document }: GivenTimer): string {
  const members = JSON.stringify({ ...(name !== EXPIRY && { name }), at: formatRfc3339(atMs), program });
  return document === undefined ? members : `${members.slice(0, -1)},"document":${document}}`;
}
