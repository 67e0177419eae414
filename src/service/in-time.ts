import { type Clock, within } from "../model/environment.js";
import { type Failure, unavailable } from "../model/failure.js";

/** Inspection is most wanted while something is down, so no look waits for long. Two in turn fit a gateway's time limit. */
const LOOK_LIMIT_MS = 2000;

/** What the look finds, or that it took too long. Its signal says when nobody waits for it any longer. */
export async function inTime<Value>(
  clock: Clock,
  look: (signal: AbortSignal) => Promise<Value | Failure>,
): Promise<Value | Failure> {
  const ended = new AbortController();
  let outcome: Value | Failure = unavailable(`There was no answer within ${LOOK_LIMIT_MS} ms.`);
  await within(
    clock,
    LOOK_LIMIT_MS,
    look(ended.signal).then((value) => (outcome = value)),
  );
  ended.abort();
  return outcome;
}
