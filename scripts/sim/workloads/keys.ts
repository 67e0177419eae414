import type { KeyedRequest } from "../../../src/actors/ports/keyed-request.js";
import { Failure } from "../../../src/model/failure.js";
import type { CompletionMode, Operation, Result } from "../../../src/model/operation.js";
import { parseReceipt } from "../../../src/model/records/receipt.js";
import { addressOfKey, idsOf, must, operationOf, type Intent } from "../operations.js";
import { CALLER, type Workload } from "../workload.js";
import type { World } from "../world.js";
import { LIST_KEYS, MIXED_KEYS, readKey, someIntents } from "./documents.js";

/** Only keyed, accepted requests write these, and only by appending. */
const ACCEPTED_KEYS = ["keyed0", "keyed1"];

interface Request {
  readonly key: string;
  readonly mode: CompletionMode;
  readonly operations: readonly Operation[];
}

/** One try, on any node. Undefined when that crashed. */
function send(world: World, { key, mode, operations }: Request): Promise<Result[] | Failure | undefined> {
  return world.anyNode().call(({ actor, storeLog }) => {
    const run: KeyedRequest["run"] = (pending, keyed) =>
      mode === "RETURN_AFTER_ACCEPTED"
        ? storeLog.accept(pending, keyed)
        : actor.write(pending, { visible: mode === "WAIT_UNTIL_VISIBLE", caller: CALLER, keyed });
    return actor.keys.write({
      key,
      mode,
      operations,
      transaction: undefined,
      isConfigured: () => false,
      run,
    });
  });
}

/** What a caller can tell of a result. Undefined while it is not final. */
function shown(result: Result): string | undefined {
  if ("failure" in result) return result.failure.retryable ? undefined : result.failure.code;
  if (result.status === "ACCEPTED") return result.receipt;
  return result.duplicate ? "duplicate" : "APPLIED";
}

/** Repeats the request until every result is final, at times from several callers at once, and at times once more. */
async function untilFinal(world: World, request: Request): Promise<Result[]> {
  const { random } = world;
  const first: (string | undefined)[] = [];
  const returned: (string | undefined)[] = [];
  const caller = async (): Promise<Result[]> => {
    for (;;) {
      const results = await send(world, request);
      if (results instanceof Failure) throw new Error(`${request.key} was refused: ${results.message}`);
      const answers = results?.map(shown);
      world.record(`key ${request.key}: ${answers?.join(", ")}`);
      for (const [index, answer] of answers?.entries() ?? []) {
        if (answer !== undefined && (first[index] ??= answer) !== answer)
          world.violation(`key ${request.key} answered ${first[index]}, and then ${answer}`);
        // A repeat may lack the document, if the try that had it could not reach the row. It never has another.
        const result = results?.[index];
        const ids = result?.status === "APPLIED" ? idsOf(result.document, world.rules)?.join(" ") : undefined;
        if (ids !== undefined && (returned[index] ??= ids) !== ids)
          world.violation(`key ${request.key} returned ${returned[index]}, and then ${ids}`);
      }
      if (results && !answers?.includes(undefined)) return results;
      world.reached("keyed repeat");
      await world.pause(50);
    }
  };
  const rival = (): Promise<Result[]> => world.pause(random.pick([2, 30])).then(caller);
  const [results] = await Promise.all([caller(), ...(random.chance(0.5) ? [rival(), rival()] : [])]);
  if (random.chance(0.3)) await caller();
  if (random.chance(0.1)) {
    const other = await send(world, {
      ...request,
      operations: [...request.operations, ...request.operations],
    });
    if (Array.isArray(other) && other.some((result) => shown(result) !== undefined))
      world.violation(`key ${request.key} took another body`);
  }
  return results;
}

/** Callers whose every synchronous request has a key. The history's checks show that each took effect once. */
export function keyedWrites(world: World): Workload {
  const { history, random, rules } = world;
  const request = async (): Promise<void> => {
    const intents = someIntents(world, [...LIST_KEYS, ...MIXED_KEYS]);
    const operations = intents.map((intent) => ({
      ...operationOf(intent, rules),
      returnDocument: random.chance(0.1),
    }));
    const mode = random.chance(0.2) ? "WAIT_UNTIL_VISIBLE" : "WAIT_UNTIL_APPLIED";
    const startMs = history.nowMs;
    const results = await untilFinal(world, { key: `sync ${intents[0]?.id}`, mode, operations });
    intents.forEach((intent, index) => history.answered(intent, startMs, results[index]));
  };
  return { run: () => Promise.all([world.whileStormy(300, request), world.whileStormy(300, request)]) };
}

/** The same for accepted requests. Each document must end as the records that the receipts name, in their order. */
export function keyedAcceptance(world: World): Workload {
  const { history, random, rules } = world;
  const accepted: (Intent & { offset: number })[] = [];
  const request = async (): Promise<void> => {
    const intents = Array.from({ length: random.between(1, 4) }, () =>
      world.intent("append", random.pick(ACCEPTED_KEYS), "keyed"),
    );
    const operations = intents.map((intent) => operationOf(intent, rules));
    const key = `accepted ${intents[0]?.id}`;
    const results = await untilFinal(world, { key, mode: "RETURN_AFTER_ACCEPTED", operations });
    for (const [index, intent] of intents.entries()) {
      const result = results[index];
      if (result?.status !== "ACCEPTED") world.violation(`${intent.id} was not accepted`);
      else accepted.push({ ...intent, offset: must(parseReceipt(result.receipt)).offset });
    }
  };
  return {
    run: () => world.whileStormy(300, request),
    async check() {
      const records = history.loggedRecords();
      for (const key of ACCEPTED_KEYS) {
        const own = accepted.filter((each) => each.key === key);
        const copies = records.filter((record) => record.key === key);
        world.reached("keyed record in the Log twice", copies.length - own.length);
        for (const [index, { id, offset }] of own.entries()) {
          if (copies.find((copy) => copy.offset === offset)?.id !== id)
            world.violation(`${id} has another's receipt`);
          if (offset < (own[index - 1]?.offset ?? 0))
            world.violation(`${id} has passed an earlier operation`);
        }
        await readKey(world, key);
        const found = history.observations.findLast((read) => read.key === key)?.ids ?? [];
        if (String(found) !== String(own.map(({ id }) => id)))
          world.violation(
            `${addressOfKey(key).uri} is ${String(found)}, not ${String(own.map(({ id }) => id))}`,
          );
      }
    },
  };
}
