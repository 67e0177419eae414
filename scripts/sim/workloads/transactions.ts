import type { Result, Transaction } from "../../../src/model/operation.js";
import { applyPlainly, operationOf, type Ids, type Intent } from "../operations.js";
import { CALLER, type Workload } from "../workload.js";
import type { World } from "../world.js";
import { LIST_KEYS, MIXED_KEYS, readKey, someIntents } from "./documents.js";

const OPAQUE_KEYS = ["opaque0", "opaque1", "opaque2"];

/** Undefined unless every result is final. */
async function send(
  world: World,
  intents: readonly Intent[],
  transaction: Transaction,
): Promise<Result[] | undefined> {
  const operations = intents.map((intent) => operationOf(intent, world.rules));
  const results = await world
    .anyNode()
    .call(({ actor }) => actor.write(operations, { visible: false, caller: CALLER, transaction }));
  const brief = results?.map((result) => ("failure" in result ? result.failure.message : result.status));
  world.record(
    `${transaction.source} txid ${transaction.txid}, ${intents.map(({ kind, key, id }) => `${kind} ${key} ${id}`).join(", ")}: ${brief?.join(", ")}`,
  );
  await world.pause(50);
  return results?.some((result) => "failure" in result && result.failure.retryable) ? undefined : results;
}

/** A stream engine that replays each batch until it has final answers, at times from two tasks at once. */
export function strictTransactions(world: World): Workload {
  const { history, random } = world;
  let txid = 0;
  const batch = async (): Promise<void> => {
    const intents = someIntents(world, [...LIST_KEYS, ...MIXED_KEYS]);
    const transaction = { source: "strict", txid: ++txid, mode: "strict" } as const;
    const startMs = history.nowMs;
    const task = async (): Promise<Result[]> => (await send(world, intents, transaction)) ?? task();
    const [results, rival] = await Promise.all([task(), random.chance(0.3) ? task() : undefined]);
    const repeats = [rival ?? results, random.chance(0.3) ? await task() : results];
    for (const [index, intent] of intents.entries()) {
      history.answered(intent, startMs, results[index]);
      if (repeats.every((repeat) => repeat[index]?.status === results[index]?.status)) continue;
      world.violation(`the tries of strict txid ${txid} disagree about ${intent.id}`);
    }
  };
  return { run: () => world.whileStormy(300, batch) };
}

/** One whose every try of a txid holds other events. Only the last may count. */
export function opaqueTransactions(world: World): Workload {
  const expected = new Map<string, Ids>();
  let txid = 0;
  const batch = async (): Promise<void> => {
    const transaction = { source: "opaque", txid: ++txid, mode: "opaque" } as const;
    for (;;) {
      const intents = someIntents(world, OPAQUE_KEYS);
      const results = await send(world, intents, transaction);
      if (!results || world.random.chance(0.3)) {
        world.reached("opaque repeat");
        continue;
      }
      for (const [index, intent] of intents.entries()) {
        const next = applyPlainly(expected.get(intent.key), intent);
        if (next !== "fails") expected.set(intent.key, next);
        if ((next === "fails") === (results[index]?.status === "APPLIED"))
          world.violation(`opaque ${intent.id} has the wrong result`);
      }
      return;
    }
  };
  return {
    run: () => world.whileStormy(200, batch),
    async check() {
      for (const key of OPAQUE_KEYS) {
        await readKey(world, key);
        const found = world.history.observations.findLast((read) => read.key === key)?.ids;
        if (String(found) !== String(expected.get(key)))
          world.violation(`${key} is ${String(found)}, not ${String(expected.get(key))}`);
      }
    },
  };
}
