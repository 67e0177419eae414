import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { MarkKeepers } from "../address/mark-keepers.js";
import type { KeyProgress } from "../ports/keyed-request.js";
import { type Binding, hasAnswer, nameOf } from "./binding.js";
import type { Bindings, StoredBinding } from "./bindings.js";

export interface OpenKeyParts {
  readonly bindings: Bindings;
  readonly keepers: MarkKeepers;
  readonly clock: Clock;
}

/** What one try knows of its key's row. That only grows. */
export class OpenKey implements KeyProgress {
  readonly name: string;
  stored: StoredBinding;
  /** The binding expired under the try, so its marks and its row no longer tell what was done. */
  lapsed = false;
  readonly #parts: OpenKeyParts;
  /** The moment before the latest look at the row began. */
  #readAt: number;
  #nextRead: Promise<Failure | undefined> | undefined;

  constructor(parts: OpenKeyParts, rowKey: string, stored: StoredBinding, readAt: number) {
    this.name = nameOf(rowKey, stored.state);
    this.stored = stored;
    this.#parts = parts;
    this.#readAt = readAt;
  }

  get binding(): Binding {
    return this.stored.state;
  }

  isDone(index: number): boolean {
    return this.lapsed || hasAnswer(this.binding, index);
  }

  /** The documents of one bulk are loaded in one turn, so they share one read, which begins after it. */
  readAfter(moment: number): Promise<Failure | undefined> | undefined {
    if (this.#readAt > moment) return undefined;
    return (this.#nextRead ??= new Promise((resolve) =>
      this.#parts.clock.defer(() => resolve(this.#read())),
    ));
  }

  learn(found: StoredBinding | undefined): void {
    if (!found) this.lapsed = true;
    else if (found.state.answered >= this.binding.answered) this.stored = found;
  }

  async #read(): Promise<Failure | undefined> {
    this.#nextRead = undefined;
    const readAt = this.#parts.keepers.moment();
    const found = await this.#parts.bindings.read(this.name, this.stored);
    if (found instanceof Failure) return found;
    this.learn(found);
    this.#readAt = Math.max(this.#readAt, readAt);
    return undefined;
  }
}
