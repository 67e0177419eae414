import { LETTER_ROW, type LetterRow } from "../../../src/actors/ports/letter-row.js";
import { sleep } from "../../../src/model/environment.js";
import { DEAD_LETTER_HEADER, parseNote } from "../../../src/model/records/dead-letter.js";
import type { Result } from "../../../src/model/operation.js";
import { addressOfKey, documentOf, idsOf, must, operationOf, type Intent, type Kind } from "../operations.js";
import { CALLER, type Workload } from "../workload.js";
import type { World } from "../world.js";

const APPENDS: readonly Kind[] = ["append", "append", "appendIfPresent", "appendIfEven", "create"];
const ANYTHING: readonly Kind[] = [...APPENDS, "replace", "upsert", "delete", "delete", "delete"];

/** Nothing is ever removed from a list, only the Log writes a `logged` key, and anything goes on the others. */
export const LIST_KEYS = ["list0", "list1"];
export const LOGGED_KEYS = ["logged0", "logged1", "logged2"];
export const MIXED_KEYS = ["mixed0", "mixed1"];
export const KEYS = [...LIST_KEYS, ...LOGGED_KEYS, ...MIXED_KEYS];

export function someIntents(world: World, keys: readonly string[]): Intent[] {
  const { random } = world;
  return Array.from({ length: random.between(1, 4) }, () => {
    const key = random.pick(keys);
    if (!LIST_KEYS.includes(key)) return world.intent(random.pick(ANYTHING), key);
    return random.chance(0.05)
      ? world.intent("append", key, "poison")
      : world.intent(random.pick(APPENDS), key);
  });
}

/** False when the read got no answer. */
export async function readKey(world: World, key: string): Promise<boolean> {
  const startMs = world.history.nowMs;
  const [result] = (await world.anyNode().call(({ actor }) => actor.read([addressOfKey(key)]))) ?? [];
  if (!result || result.status === "FAILED") return false;
  world.history.observed(
    key,
    result.status === "FOUND" ? idsOf(result.document, world.rules) : undefined,
    startMs,
  );
  return true;
}

export function readers(world: World): Workload {
  const reader = (): Promise<void> =>
    world.whileStormy(120, async () => void (await readKey(world, world.random.pick(KEYS))));
  return { run: () => Promise.all([reader(), reader()]) };
}

export function synchronousWrites(world: World): Workload {
  const { random, history, rules } = world;
  const client = (): Promise<void> =>
    world.whileStormy(400, async () => {
      const intents = someIntents(world, [...LIST_KEYS, ...MIXED_KEYS]);
      const operations = intents.map((intent) => ({
        ...operationOf(intent, rules),
        returnDocument: random.chance(0.1),
      }));
      const startMs = history.nowMs;
      const options = { visible: random.chance(0.2), caller: CALLER };
      const results = await world.anyNode().call(({ actor }) => actor.write(operations, options));
      intents.forEach((intent, index) => history.answered(intent, startMs, results?.[index]));
    });
  return { run: () => Promise.all([client(), client()]) };
}

export function loggedWrites(world: World): Workload {
  const answers: { intent: Intent; result: Result | undefined }[] = [];
  const producer = (): Promise<void> =>
    world.whileStormy(200, async () => {
      const intents = someIntents(world, KEYS);
      const operations = intents.map((intent) => operationOf(intent, world.rules));
      const results = await world.anyNode().call(({ storeLog }) => storeLog.accept(operations));
      intents.forEach((intent, index) => answers.push({ intent, result: results?.[index] }));
    });
  return {
    run: () => Promise.all([producer(), producer()]),
    check() {
      const records = world.history.loggedRecords();
      for (const { intent, result } of answers) {
        if (intent.kind === "delete") continue;
        const copies = records.filter(({ id, replay }) => id === intent.id && !replay).length;
        const unknown = !result || ("failure" in result && result.failure.outcomeUnknown);
        if (unknown ? copies <= 1 : copies === (result.status === "ACCEPTED" ? 1 : 0)) continue;
        world.violation(`${intent.id} was answered ${result?.status}, and is in the Log ${copies} times`);
      }
    },
  };
}

/** Another program's `$set`, which changes no revision. */
export function outsideWrites(world: World): Workload {
  const { store, rules, history } = world;
  const run = (): Promise<void> =>
    world.whileStormy(600, () => {
      const intent = world.intent("append", world.random.pick(LIST_KEYS), "outside");
      const address = addressOfKey(intent.key);
      const stored = store.peek(address);
      // A document that may still turn out to be a stale insert is not yet anyone's to change.
      if (!stored || stored.metadata?.born !== undefined) return;
      store.outsideUpdate(
        address,
        documentOf(intent.key, [...(idsOf(stored.document, rules) ?? []), intent.id], rules),
      );
      history.ended(intent, history.nowMs, "applied");
    });
  return { run };
}

/** An operator replays the lists' dead letters again and again, at times through two processes at once, and dismisses some. */
export function replays(world: World): Workload {
  const filter = { uriPrefix: addressOfKey("list").uri };
  const replay = async (): Promise<void> => {
    const outcome = await world.anyNode().call(({ storeLog }) => storeLog.replay({ filter }, CALLER));
    world.reached("replay", outcome?.replayed ?? 0);
  };
  const dismiss = async (): Promise<void> => {
    const selection = { filter: { ...filter, status: "replaying" as const } };
    const tally = await world.anyNode().call(({ storeLog }) => storeLog.dismiss(selection, CALLER));
    world.reached("dismissal", tally?.done ?? 0);
  };
  const operate = async (): Promise<void> => {
    const again = async (): Promise<void> => {
      await sleep(world.clock, world.random.between(0, 40));
      await (world.random.chance(0.2) ? dismiss() : replay());
    };
    await Promise.all([replay(), again(), again()]);
  };
  return { run: () => world.whileStormy(2500, operate), check: () => checkStatuses(world) };
}

/** A letter of the Log is resolved if, and only if, one of its replays has no letter of its own. */
function checkStatuses(world: World): void {
  const records = world.history.loggedRecords();
  const rows = new Map(world.store.rows.peek(LETTER_ROW.table).map(({ key, value }) => [key, value]));
  const letters = world.cluster.topics.get(`${world.logSettings.topic}.dlq`)?.partitions ?? [];
  for (const { headers } of letters.flatMap(({ records }) => records)) {
    const note = must(parseNote(headers[DEAD_LETTER_HEADER]));
    const id = records.find(
      ({ partition, offset }) => partition === note.partition && offset === note.offset,
    )?.id;
    if (note.origin !== "log" || !id) continue;
    const applied = records.some(
      (record) => record.id === id && record.replay && record.letteredMs.length === 0,
    );
    const { status = "open" } = JSON.parse(rows.get(note.id) ?? "{}") as Partial<LetterRow>;
    world.reached("resolved letter", Number(status === "resolved"));
    if (applied !== (status === "resolved"))
      world.violation(
        `the letter of ${id} is ${status}, though ${applied ? "a" : "no"} replay of it was applied`,
      );
  }
}
