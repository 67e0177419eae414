import { groupBy, type TransferHistory, type Violation } from "./history.js";

type Report = (kind: Violation["kind"], key: string, detail: string) => void;

/** An account is a list of these, each spelt "KIND TRANSFER AMOUNT". */
interface Entry {
  readonly key: string;
  readonly place: number;
  readonly kind: string;
  readonly id: string;
  readonly amount: number;
}

/** Messages, events and timers happen exactly if their debit did, once, and in order. */
export function checkTransfers(history: TransferHistory): Violation[] {
  const violations: Violation[] = [];
  const report: Report = (kind, key, detail) => violations.push({ kind, key, detail });
  const entries = Object.entries(history.stored).flatMap(([key, texts]) =>
    texts.map((text, place): Entry => {
      const [kind = "", id = "", amount] = text.split(" ");
      return { key, place, kind, id, amount: Number(amount) };
    }),
  );
  checkEntries(history, entries, report);
  checkIdleTimers(entries, report);
  checkEvents(history, report);
  const total = entries.reduce((sum, { amount }) => sum + amount, 0);
  if (total !== 0) report("unbalanced", "", `the accounts come to ${total}`);
  return violations;
}

function checkEntries({ transfers }: TransferHistory, entries: readonly Entry[], report: Report): void {
  const named = groupBy(entries, ({ kind, id }) => `${kind} ${id}`);
  for (const { id, from, to, bounces, outcome } of transfers) {
    const isDebited = outcome === "unknown" ? named.has(`debit ${id}`) : outcome === "acknowledged";
    const owed = { debit: true, due: true, credit: !bounces, refund: bounces };
    for (const [kind, follows] of Object.entries(owed)) {
      const [times, due] = [named.get(`${kind} ${id}`)?.length ?? 0, Number(isDebited && follows)];
      if (times === due) continue;
      const violation = times < due ? "lost" : due === 0 ? "unexpected" : "doubled";
      report(violation, kind === "credit" ? to : from, `the ${kind} of ${id} is there ${times} times`);
    }
  }
  const latest = new Map<string, Entry>();
  for (const debit of entries.filter(({ kind }) => kind === "debit")) {
    const [credit] = named.get(`credit ${debit.id}`) ?? [];
    if (!credit) continue;
    const before = latest.get(`${debit.key} ${credit.key}`);
    if (before && before.place > credit.place)
      report("reordered", credit.key, `${debit.key} sent ${before.id} before ${credit.id}`);
    latest.set(`${debit.key} ${credit.key}`, credit);
  }
}

/** Each debit replaces the account's timer `idle`. */
function checkIdleTimers(entries: readonly Entry[], report: Report): void {
  const pending = new Map<string, string>();
  for (const { key, kind, id } of entries) {
    if (kind === "debit") pending.set(key, id);
    if (kind !== "idle") continue;
    if (pending.get(key) === id) pending.delete(key);
    else report("unexpected", key, `the timer that ${id} set fired again, or after it was replaced`);
  }
  for (const [key, id] of pending) report("lost", key, `the timer that ${id} set never fired`);
}

function checkEvents({ events, stored }: TransferHistory, report: Report): void {
  const copies = groupBy(events, ({ eventId }) => eventId);
  const firsts = [...copies.values()].flatMap((same) => same.slice(0, 1));
  for (const { key, eventId, entry, timeMs, appendedMs } of firsts) {
    if (copies.get(eventId)?.some((copy) => copy.entry !== entry))
      report("wrong event", key, `two events share the id ${eventId}`);
    if (appendedMs < timeMs) report("early", key, `${entry} came ${timeMs - appendedMs} ms before its time`);
  }
  const byKey = groupBy(firsts, ({ key }) => key);
  for (const key of new Set([...byKey.keys(), ...Object.keys(stored)])) {
    const [emitted, held] = [byKey.get(key)?.map(({ entry }) => entry) ?? [], stored[key] ?? []];
    const place = [...emitted, ...held].findIndex((_, index) => emitted[index] !== held[index]);
    if (place >= 0)
      report("wrong event", key, `entry ${place} is ${held[place]}, and its event ${emitted[place]}`);
  }
}
