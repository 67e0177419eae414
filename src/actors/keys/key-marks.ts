import { LRUCache } from "lru-cache";
import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { KEY_MARK, type Mark, type Marks } from "../../model/marks.js";
import { firstFailure, type MarkKeeper } from "../address/mark-keepers.js";
import type { Claim, Task } from "../address/task.js";
import { type Binding, hasAnswer, isComplete, NAME_LENGTH, rowKeyIn } from "./binding.js";
import type { Bindings } from "./bindings.js";
import type { OpenKey } from "./open-key.js";

/** Forgetting a binding costs a read. */
const REMEMBERED_BYTES = 4_000_000;
const ENTRY_BYTES = 130;
const READS_PER_CYCLE = 1000;

/** Which operations of an unfinished binding have their answer: one character each. */
interface Unfinished {
  readonly answered: string;
  readonly seenAtMs: number;
}

type Seen = Unfinished | "complete";

/** The keeper of `key:` marks. One is spent when the row has the answer of the last operation that it covers. */
export class KeyMarks implements MarkKeeper {
  readonly #bindings: Bindings;
  readonly #clock: Clock;
  readonly #tryOf: (rowKey: string) => { readonly key: OpenKey | undefined } | undefined;
  readonly #reading = new Map<string, Promise<undefined>>();
  readonly #seen = new LRUCache<string, Seen>({
    maxSize: REMEMBERED_BYTES,
    sizeCalculation: (seen) => ENTRY_BYTES + (seen === "complete" ? 0 : seen.answered.length),
  });

  /** `tryOf` gives this process's try of a key, which has no `key` until it has looked at the row. */
  constructor(
    bindings: Bindings,
    clock: Clock,
    tryOf: (rowKey: string) => { key: OpenKey | undefined } | undefined,
  ) {
    this.#bindings = bindings;
    this.#clock = clock;
    this.#tryOf = tryOf;
  }

  consult(
    marks: Marks,
    run: readonly Pick<Task, "claim">[],
    loadedAt: number,
  ): Promise<Failure | undefined> | undefined {
    let reads: Promise<Failure | undefined>[] | undefined;
    for (const mark of marks) {
      if (!mark.name.startsWith(KEY_MARK) || !this.#isWorthReading(mark)) continue;
      if ((reads ??= []).push(this.#read(bindingOf(mark))) === READS_PER_CYCLE) break;
    }
    for (const { claim } of run) {
      const read = claim?.kind === "key" ? claim.key.readAfter(loadedAt) : undefined;
      if (read && read !== reads?.at(-1)) (reads ??= []).push(read);
    }
    return reads && firstFailure(reads);
  }

  isSpent(mark: Mark): boolean {
    if (!mark.name.startsWith(KEY_MARK)) return false;
    const name = bindingOf(mark);
    const index = Number(mark.sequence);
    const open = this.#tryOf(rowKeyIn(name));
    // A try does not read its row again for this process's own commits, so they may drop only what it knows of.
    if (open && (!open.key || open.key.name === name)) return open.key?.isDone(index) ?? false;
    const seen = this.#seen.get(name);
    return seen === "complete" || seen?.answered[index] === "1";
  }

  isDone(claim: Claim): boolean {
    return claim.kind === "key" && claim.key.isDone(claim.index);
  }

  /** An expired binding, given as `undefined`, needs no marks either. */
  remember(name: string, binding: Binding | undefined): void {
    if (!binding || isComplete(binding)) return void this.#seen.set(name, "complete");
    const answered = binding.answers.map((_, index) => (hasAnswer(binding, index) ? "1" : "0")).join("");
    this.#seen.set(name, { answered, seenAtMs: this.#clock.nowMs() });
  }

  /** The row of a try that died stays unfinished, so the older a mark is, the less often its row is read. */
  #isWorthReading(mark: Mark): boolean {
    const name = bindingOf(mark);
    const seen = this.#seen.get(name);
    if (seen === "complete" || this.#tryOf(rowKeyIn(name)) || this.isSpent(mark)) return false;
    return !seen || this.#clock.nowMs() - seen.seenAtMs >= (seen.seenAtMs - mark.atMs) / 2;
  }

  /** A row that cannot be read holds no write back. Its marks stay for now. */
  #read(name: string): Promise<undefined> {
    const reading =
      this.#reading.get(name) ??
      this.#bindings.read(name).then((found) => {
        this.#reading.delete(name);
        if (!(found instanceof Failure)) this.remember(name, found?.state);
        return undefined;
      });
    this.#reading.set(name, reading);
    return reading;
  }
}

function bindingOf({ name }: Mark): string {
  return name.slice(KEY_MARK.length, KEY_MARK.length + NAME_LENGTH);
}
