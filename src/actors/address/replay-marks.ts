// An applied replay leaves a mark of its own, by which a second replay of that letter is skipped. Once the letter's
// row says `resolved`, the row does that job and the mark is spent. A document still keeps its latest few, so that
// the usual one never costs a look at a row, and an older Sluice, which reads no such row, skips those replays too.

import { LRUCache } from "lru-cache";
import { asRetryable, Failure } from "../../model/failure.js";
import { type Mark, type Marks, REPLAY_MARK } from "../../model/marks.js";
import type { RowBatching } from "../../storage/batcher.js";
import { RowTable } from "../../storage/row-table.js";
import type { Store } from "../../storage/store.js";
import { firstFailure, type MarkKeeper } from "./mark-keepers.js";
import { type Claim, letterIdOf, type Task } from "./task.js";
import { LETTER_ROW, type LetterRow } from "../ports/letter-row.js";

/** Forgetting a letter costs a read. */
const REMEMBERED = 30_000;
const READS_PER_CYCLE = 1000;

/** The keeper of `replay:` marks. */
export class ReplayMarks implements MarkKeeper {
  readonly #table: RowTable<LetterRow>;
  readonly #durableReads: boolean;
  readonly #kept: number;
  readonly #done = new WeakSet<Claim>();
  /** A mark with no row is from before there were rows, and stays until it expires. */
  readonly #seen = new LRUCache<string, "spent" | "no row">({
    maxSize: REMEMBERED,
    sizeCalculation: () => 1,
  });

  constructor(store: Store, batching: RowBatching, kept: number) {
    this.#table = new RowTable(store.rows, LETTER_ROW, batching);
    this.#durableReads = store.traits.durableReads;
    this.#kept = kept;
  }

  consult(marks: Marks, run: readonly Pick<Task, "claim">[]): Promise<Failure | undefined> | undefined {
    const surplus = marks.length > this.#kept ? this.#surplus(marks) : undefined;
    if (!surplus?.length && !run.some(({ claim }) => letterIdOf(claim))) return undefined;
    // The run's own rows are read last, so that they show whatever a mark was found to be spent for.
    return Promise.all(surplus?.map((id) => this.#judgeMark(id)) ?? []).then(() =>
      firstFailure(run.flatMap(({ claim }) => (claim ? this.#judgeClaim(claim) : []))),
    );
  }

  isSpent({ name }: Mark): boolean {
    return name.startsWith(REPLAY_MARK) && this.#seen.get(name.slice(REPLAY_MARK.length)) === "spent";
  }

  isDone(claim: Claim): boolean {
    const id = letterIdOf(claim);
    return id !== undefined && (this.#done.has(claim) || this.#seen.get(id) === "spent");
  }

  /** The letters of all but the latest marks, where their rows may tell something new. */
  #surplus(marks: Marks): string[] {
    const replays = marks.filter(({ name }) => name.startsWith(REPLAY_MARK));
    return replays
      .slice(0, Math.max(0, replays.length - this.#kept))
      .map(({ name }) => name.slice(REPLAY_MARK.length))
      .filter((id) => !this.#seen.has(id))
      .slice(-READS_PER_CYCLE);
  }

  /** A row that cannot be read holds no write back. Its mark stays for now. */
  async #judgeMark(id: string): Promise<void> {
    const row = await this.#table.read(id);
    if (row instanceof Failure) return;
    if (!row) return void this.#seen.set(id, "no row");
    if (row.state.status !== "resolved") return;
    if (!this.#durableReads) {
      // A failover could undo what the read showed, but not an acknowledged rewrite.
      const outcome = await this.#table.write(id, row.state, row, { expiresAtMs: row.state.expires_at_ms });
      if (outcome.kind !== "committed") return;
    }
    this.#seen.set(id, "spent");
  }

  async #judgeClaim(claim: Claim): Promise<Failure | undefined> {
    const id = letterIdOf(claim);
    const row = id === undefined ? undefined : await this.#table.read(id);
    if (row instanceof Failure) return asRetryable(row);
    if (row?.state.status === "resolved") this.#done.add(claim);
    return undefined;
  }
}
