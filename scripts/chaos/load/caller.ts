import type { SeededRandom } from "../../../test/fakes/seeded-random.js";
import type { Action, Call, Outcome } from "../checker/history.js";
import type { Backend } from "../servers/backend.js";
import type { Family, Keys } from "./keys.js";
import { type Answer, type Line, outcomeOf } from "./line.js";
import type { Intent, Recorder } from "./recorder.js";

export interface Context {
  readonly name: string;
  readonly random: SeededRandom;
  readonly line: Line;
  readonly keys: Keys;
  readonly recorder: Recorder;
  readonly backend: Backend;
  /** Waits before another try. It throws once the run has given up. */
  pause(): Promise<void>;
}

/** Gives what the caller does on each of its turns. */
export type Caller = (context: Context) => () => Promise<void>;

const APPENDS = Array<Action>(12).fill("append");
const ANY_WRITE: readonly Action[] = [
  ...APPENDS,
  "delete",
  "delete",
  "upsert",
  "create",
  "replace",
  "poison",
];

export function drawWrites({ random, keys }: Context, families: readonly Family[], most: number): Intent[] {
  return Array.from({ length: random.between(1, most) }, () => {
    const family = random.pick(families);
    return {
      key: keys.draw(family, random),
      action: family === "shared" ? "append" : random.pick(ANY_WRITE),
    };
  });
}

export function noteSurprise({ name, recorder }: Context, what: string, answer: Answer | undefined): void {
  recorder.surprises.push(`${name}: ${what} was answered ${JSON.stringify(answer)}`);
}

export function judge(context: Context, answer: Answer | undefined, index: number, call: Call): Outcome {
  const outcome = outcomeOf(answer, index, call);
  if (!outcome) noteSurprise(context, `the ${call.action} ${call.id} of ${call.key}, at ${index},`, answer);
  return outcome ?? "unknown";
}
