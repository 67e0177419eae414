import type { Unflushed } from "../actors/acceptance/flush.js";
import type { StoreLog } from "../actors/log/store-log.js";
import type { Caller } from "../actors/ports/store-port.js";
import { flushDeeply } from "../actors/effects/deep-flush.js";
import type { StoreEffects } from "../actors/effects/store-effects.js";
import { owedBy } from "../actors/feeds/owed-changes.js";
import { Vigil } from "../actors/topics/vigil.js";
import { within } from "../model/environment.js";
import { Failure, invalid } from "../model/failure.js";
import { blockerJson } from "./partitions.js";
import { Refusal } from "./refusal.js";
import { logOf, type Services } from "./services.js";

/** Waits until everything accepted so far is applied or dead-lettered. */
export async function flush(
  services: Services,
  store: string,
  timeoutMs: number,
  caller: Caller,
): Promise<{ store: string; partitions: number } | Failure> {
  const log = logOf(services, store);
  if (log instanceof Failure) return log;
  const outcome = await log.flush(timeoutMs, caller);
  if (outcome instanceof Failure) return outcome;
  const { partitions, waiting, failure } = outcome;
  if (waiting.length === 0) return { store: log.name, partitions };
  const names = `partition${waiting.length > 1 ? "s" : ""} ${waiting.map(({ partition }) => partition).join(", ")}`;
  const cause = failure?.message ?? "`sluice partition list` shows what holds them back.";
  const message = `After ${timeoutMs} ms the flush still waits for ${names} of ${log.topics.writes}. ${cause}`;
  return new Refusal(new Failure("DEADLINE_EXCEEDED", message, true), {
    partitions: waitingJson(log, waiting),
  });
}

/** Also waits for the Store's sources, its due timers, all that these send in turn, and its SQL views and sinks. */
export async function deepFlush(
  services: Services,
  store: string,
  timeoutMs: number,
  caller: Caller,
): Promise<{ store: string; partitions: number } | Failure> {
  const log = logOf(services, store);
  if (log instanceof Failure) return log;
  if (!log.effects) return invalid(`A deep flush needs marks, and Store ${store} has exactly_once: false.`);
  const { clock } = services.environment;
  const dueMs = clock.elapsedMs() + timeoutMs;
  const ended = new AbortController();
  const vigil = new Vigil(clock, ended.signal, caller);
  const { sql, feeds = [] } = services.stores.get(store) ?? {};
  const flushAll = async (effects: StoreEffects) => {
    if ((sql && !(await sql.untilFilled(vigil))) || !(await flushDeeply(effects, vigil))) return false;
    const owed = await Promise.all(
      feeds.filter(({ settings }) => settings.flushed).map((feed) => owedBy(feed, vigil)),
    );
    vigil.waitsFor = `the markers in the Log of Store ${store}`;
    // The markers of a plain flush have the feeds publish, and tell those who read them.
    const flushed = await flush(services, store, Math.max(1, Math.ceil(dueMs - clock.elapsedMs())), caller);
    if (flushed instanceof Failure) return flushed;
    for (const untilPublished of owed) if (!(await untilPublished())) return false;
    return flushed;
  };
  let outcome = false as Awaited<ReturnType<typeof flushAll>>;
  await within(
    clock,
    timeoutMs,
    flushAll(log.effects).then((done) => (outcome = done)),
  );
  ended.abort();
  if (outcome) return outcome;
  const cause =
    vigil.failure?.message ?? "`sluice partition list` and `sluice relay list` show what holds it back.";
  return new Failure(
    "DEADLINE_EXCEEDED",
    `After ${timeoutMs} ms the flush still waits for ${vigil.waitsFor}. ${cause}`,
    true,
  );
}

function waitingJson(log: StoreLog, waiting: readonly Unflushed[]): object[] {
  const held = log.report().partitions.filter(({ origin }) => origin === "log");
  return waiting.map(({ partition, markerOffset, committedOffset }) => {
    const blocker = held.find((report) => report.partition === partition)?.blocker;
    return {
      partition,
      marker_offset: markerOffset ?? null,
      committed_offset: committedOffset ?? null,
      blocked_by: blocker ? blockerJson(blocker) : null,
    };
  });
}
