// Every Merge of this workload is given an **act**: a plan of what to add, send, set and clear, which holds the acts of
// its messages and timers in turn. One Lua function carries acts out, and emits the id of each as an event. So the
// checks know from the plans alone what must follow from what.

import type { SeededRandom } from "../../../test/fakes/seeded-random.js";
import { STORE } from "../operations.js";

/** They are never deleted, and each keeps a balance and the ids of its acts. */
export const ACCOUNTS = ["a0", "a1", "a2"];
/** These come and go, by their acts and by Puts. `wiped` gets plain Deletes too. */
export const FLEETING = ["fleeting", "wiped"];
export const DOCUMENTS = [...ACCOUNTS, ...FLEETING];
export const OVERDRAFT_LIMIT = 20;
export const OUTPUT = "trail";

export interface Act {
  readonly id: string;
  readonly key: string;
  readonly add?: number | undefined;
  /** Its program refuses it, or the Store its result. */
  readonly fails?: "refused" | "rejected" | undefined;
  /** What the sender does when this message fails. Without one it is dead-lettered. */
  readonly refund?: Act | undefined;
  readonly sends?: readonly Act[] | undefined;
  readonly clears?: string | undefined;
  readonly sets?: { readonly name: string; readonly inMs: number; readonly act: Act } | undefined;
  readonly returns?: "KEEP" | "DELETE" | undefined;
}

export const uriOf = (key: string): string => `sink://${STORE}/sim/actors/s:${key}`;

const SENDING = `
  for _, next in ipairs(act.sends or {}) do
    ctx.send{ uri = "${uriOf("")}" .. next.key, program = "act", document = next, on_failure = next.refund and "refund" }
  end`;

const carryingOut = (act: string, sending: string): string => `return function(c, i, ctx)
  local act = ${act}
  c = c or { balance = 0, ids = json.array() }
  ctx.emit("${OUTPUT}", { key = ctx.key, value = { id = act.id, time = ctx.time } })${sending}
  if act.clears then ctx.clear_timer(act.clears) end
  local timer = act.sets
  if timer then ctx.set_timer(timer.name, ctx.time + timer.inMs, timer.act.quiet and "quiet" or "act", timer.act) end
  c.balance = c.balance + (act.add or 0)
  if act.fails == "refused" or c.balance < -${OVERDRAFT_LIMIT} then ctx.refuse("no") end
  if act.fails then c.poison = true elseif act.returns then return sluice[act.returns] end
  table.insert(c.ids, act.id)
  return c
end`;

/** A sweep waits less for the timers of a program that cannot send. */
export const PROGRAMS: Readonly<Record<string, string>> = {
  act: carryingOut("i", SENDING),
  quiet: carryingOut("i", ""),
  refund: carryingOut("i.document.refund", ""),
};

export function drawAct(random: SeededRandom, nextId: () => string, key: string, depth = 0): Act {
  const id = nextId();
  const isAccount = ACCOUNTS.includes(key);
  if (isAccount && depth === 0 && random.chance(0.4)) return { id, key, ...transfer(random, nextId, key) };
  const goesOn = (chance: number): boolean => depth < 3 && random.chance(chance / (depth + 1));
  const message = (): Act =>
    random.chance(0.05)
      ? { id: nextId(), key: random.pick(ACCOUNTS), fails: "refused" }
      : drawAct(random, nextId, random.pick(DOCUMENTS), depth + 1);
  const timer = (): Act["sets"] => {
    const act = drawAct(random, nextId, key, depth + 1);
    const quiet = act.sends === undefined;
    const inMs = random.pick([0, 100, 700, 1500, 3000]);
    return { name: `t${random.between(0, 4)}`, inMs, act: Object.assign(act, { quiet }) };
  };
  return {
    id,
    key,
    sends: goesOn(0.6) ? Array.from({ length: random.between(1, 2) }, message) : undefined,
    clears: random.chance(0.1) ? `t${random.between(0, 4)}` : undefined,
    sets: goesOn(0.5) ? timer() : undefined,
    returns: isAccount ? undefined : random.pick([undefined, undefined, "KEEP", "DELETE"] as const),
  };
}

function transfer(random: SeededRandom, nextId: () => string, key: string): Pick<Act, "add" | "sends"> {
  const amount = random.between(1, 15);
  const fails = random.pick([undefined, undefined, "refused", "rejected"] as const);
  const refund = { id: nextId(), key, add: amount };
  return { add: -amount, sends: [{ id: nextId(), key: random.pick(ACCOUNTS), add: amount, fails, refund }] };
}
