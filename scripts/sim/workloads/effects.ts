import { flushDeeply } from "../../../src/actors/effects/deep-flush.js";
import type { Decoded } from "../../../src/actors/topics/consumed-topic.js";
import { Vigil } from "../../../src/actors/topics/vigil.js";
import type { LogRecord } from "../../../src/mailboxes/log.js";
import { parseAddress } from "../../../src/model/address.js";
import { documentFromJson } from "../../../src/model/codec/json-reader.js";
import { documentToJson } from "../../../src/model/codec/json-writer.js";
import { preparePut } from "../../../src/model/document-rules.js";
import type { Operation, Result } from "../../../src/model/operation.js";
import {
  type Act,
  ACCOUNTS,
  DOCUMENTS,
  drawAct,
  FLEETING,
  OUTPUT,
  PROGRAMS,
  uriOf,
} from "../effects/acts.js";
import { checkEffects } from "../effects/checks.js";
import type { Evidence, Flush, Root, Run, Wipe } from "../effects/evidence.js";
import { MAX_SKEW_MS, type SimNode } from "../node.js";
import { must } from "../operations.js";
import { CALLER, type Workload } from "../workload.js";
import type { World } from "../world.js";

const SOURCE = "acts";
const PARTITIONS = [0, 1];
/** A process goes by a look that found the Store without effects for this long, and clears no timer of an absent document. */
const FIRST_EFFECT_MS = 2000;

const addressOf = (key: string) => must(parseAddress(uriOf(key)));

/** Transfers, chains of messages and timers, by writes, the Log and a source, with Puts, Deletes and deep flushes between. */
export function effects(world: World): Workload {
  const { random, cluster, clock, rules } = world;
  const roots: Root[] = [];
  const wipes: Wipe[] = [];
  const flushes: Flush[] = [];
  const source = {
    latenessMs: random.pick([0, 300]),
    idleMs: random.pick([undefined, 1500]),
    keyed: random.chance(0.5),
  };
  // Some seeds crowd one fleeting document, where the rarest races are.
  const keys = random.pick([DOCUMENTS, DOCUMENTS, ["a0", "fleeting", "fleeting"], FLEETING]);
  const nextId = (): string => world.intent("append", "", "act").id;
  const json = (value: object) => must(documentFromJson(JSON.stringify(value), rules.dialect));
  const operationOf = (act: Act): Operation => ({
    action: "merge",
    address: addressOf(act.key),
    document: json(act),
    program: { name: "act", source: PROGRAMS.act ?? "" },
    returnDocument: false,
  });

  cluster.createTopic(SOURCE, PARTITIONS.length);
  const decode = ({ value, timestampMs }: LogRecord): Decoded => {
    const operation = operationOf(JSON.parse(String(value)) as Act);
    return { kind: "operation", operation, observedAtMs: timestampMs };
  };
  world.equip.push(({ storeLog, log }) =>
    storeLog.addSource({
      name: SOURCE,
      log,
      topic: SOURCE,
      group: SOURCE,
      fold: true,
      decoder: { decode },
      time: source,
    }),
  );

  let inUseSinceMs = Infinity;
  const mayClear = (): boolean => {
    if (inUseSinceMs === Infinity && rowKeys(world).includes("layout")) inUseSinceMs = clock.nowMs();
    return clock.nowMs() - inUseSinceMs > FIRST_EFFECT_MS;
  };
  // Most Stores have had effects before.
  if (random.chance(0.8)) {
    const value = JSON.stringify({
      version: 1,
      id: "sim",
      relays: random.between(1, 3),
      created_ms: clock.nowMs(),
    });
    void world.store.rows.write("effects", [{ key: "layout", value, expect: "absent" }]);
    inUseSinceMs = -Infinity;
  }

  const attempt = async (what: string, call: (node: SimNode) => Promise<Result[]>) => {
    const startMs = clock.nowMs();
    const [result] = (await world.anyNode().call(call)) ?? [];
    const failure = result && "failure" in result ? result.failure : undefined;
    const outcome = !result || failure?.outcomeUnknown ? "unknown" : failure ? "refused" : "taken";
    world.record(`${what}: ${outcome}`);
    return { outcome, startMs, endMs: outcome === "unknown" ? Infinity : clock.nowMs() } as const;
  };
  const write = (what: string, operation: Operation) =>
    attempt(what, ({ actor }) => actor.write([operation], { visible: false, caller: CALLER }));

  const writeAct = async (): Promise<void> => {
    const act = drawAct(random, nextId, random.pick(keys));
    roots.push({ act, via: "write", ...(await write(`write ${JSON.stringify(act)}`, operationOf(act))) });
  };
  const logAct = async (): Promise<void> => {
    const act = drawAct(random, nextId, random.pick(keys));
    const sent = await attempt(`log ${JSON.stringify(act)}`, ({ storeLog }) =>
      storeLog.accept([operationOf(act)]),
    );
    roots.push({ act, via: "log", ...sent });
  };
  const produceAct = (): void => {
    const act = drawAct(random, nextId, random.pick(keys));
    const value = JSON.stringify(act);
    world.record(`produce ${value}`);
    cluster.produce(SOURCE, DOCUMENTS.indexOf(act.key) % PARTITIONS.length, [
      { key: null, value: Buffer.from(value) },
    ]);
    roots.push({ act, via: "source", outcome: "taken", startMs: clock.nowMs(), endMs: clock.nowMs() });
  };
  const putOrDelete = async (): Promise<void> => {
    const key = random.pick(FLEETING);
    const common = { address: addressOf(key), returnDocument: false };
    if (key === "wiped" && random.chance(0.6) && mayClear()) {
      wipes.push({ key, ...(await write(`delete ${key}`, { ...common, action: "delete" })) });
    } else {
      const document = must(preparePut(json({ balance: 0, ids: [] }), common.address.key, rules));
      await write(`upsert ${key}`, { ...common, action: "upsert", document });
    }
  };
  const flush = async (): Promise<void> => {
    const startMs = clock.nowMs();
    const latest = PARTITIONS.map(
      (partition) => cluster.partition(SOURCE, partition).records.at(-1)?.timestampMs,
    );
    const sourceMs = inUseSinceMs > -Infinity ? -Infinity : Math.min(...latest.map((ms) => ms ?? -Infinity));
    const ended = await world.anyNode().call(async ({ storeLog: { effects }, clock }) => {
      return effects && flushDeeply(effects, new Vigil(clock, new AbortController().signal));
    });
    if (!ended) return;
    world.record(`deep flush, begun ${clock.nowMs() - startMs} ms before`);
    world.reached("deep flush");
    flushes.push({ startMs, endMs: clock.nowMs(), sourceMs });
  };

  return {
    run: () =>
      Promise.all([
        world.whileStormy(400, writeAct),
        world.whileStormy(400, writeAct),
        world.whileStormy(600, logAct),
        world.whileStormy(600, produceAct),
        world.whileStormy(random.pick([100, 1500]), putOrDelete),
        world.whileStormy(4000, flush).then(flush),
      ]),
    settled: () =>
      PARTITIONS.every(
        (partition) =>
          (cluster.committedOffset(SOURCE, SOURCE, partition) ?? 0) ===
          cluster.partition(SOURCE, partition).end,
      ) && !rowKeys(world).some((key) => key.startsWith("journal/") || key.startsWith("wakes/")),
    check() {
      const evidence = { roots, wipes, flushes, source, skewMs: MAX_SKEW_MS + 1, ...readServers(world) };
      world.reached("act", evidence.runs.size);
      for (const complaint of checkEffects(evidence)) world.violation(complaint);
    },
  };
}

function rowKeys({ store }: World): string[] {
  return store.rows.peek("effects").map(({ key }) => key);
}

function readServers(world: World): Pick<Evidence, "runs" | "lettered" | "accounts"> {
  const recordsOf = (topic: string): LogRecord[] =>
    world.cluster.topics.get(topic)?.partitions.flatMap(({ records }) => records) ?? [];
  const runs = new Map<string, Run>();
  const contents = new Map<string, string>();
  for (const { key, value, headers, offset, timestampMs: landedMs } of recordsOf(OUTPUT)) {
    const [eventId, content] = [String(headers["sluice-event-id"]), String(value)];
    const { id, time: timeMs } = JSON.parse(content) as { id: string; time: number };
    world.trace(() => `event ${eventId} of ${String(key)}: ${content}, landed at ${landedMs}`);
    const first = contents.get(eventId);
    contents.set(eventId, content);
    if (first === content) world.reached("event's copy");
    else if (first !== undefined) world.violation(`two events share the id ${eventId}`);
    else if (runs.has(id)) world.violation(`doubled: ${id} has two events with different ids`);
    else runs.set(id, { id, key: String(key), timeMs, landedMs, offset });
  }
  const letters = recordsOf(`${world.logSettings.topic}.dlq`).map(
    ({ value }) => JSON.parse(String(value)) as { id?: string; document?: { id?: string } } | null,
  );
  const accounts = ACCOUNTS.flatMap((key) => {
    const stored = world.store.peek(addressOf(key));
    const text = stored && documentToJson(stored.document, world.rules.dialect);
    return text ? [[key, JSON.parse(text) as { balance: number; ids: string[] }] as const] : [];
  });
  return {
    runs,
    lettered: new Set(letters.flatMap((letter) => letter?.id ?? letter?.document?.id ?? [])),
    accounts: new Map(accounts),
  };
}
