import type { Address } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import type { ReadResult, Result } from "../../model/operation.js";

type AnyResult = Result | ReadResult;
type Cell = { count: number } & Readonly<Record<"store" | "status" | "code", string>>;

/** Counts results by Store, status and failure code. A success costs two look-ups and makes no garbage. */
export class ResultTally {
  readonly #cells = new Map<string, Map<string, Cell>>();

  count(store: string, result: AnyResult): void {
    let cells = this.#cells.get(store);
    if (cells === undefined) this.#cells.set(store, (cells = new Map<string, never>()));
    const code = "failure" in result ? result.failure.code : "";
    const cell = cells.get(result.status + code);
    if (cell) cell.count++;
    else cells.set(result.status + code, { count: 1, store, status: result.status, code });
  }

  /** An item that is a failure never reached a Store. It counts under the empty name, not the caller's. */
  countAll<Item>(
    items: readonly (Item | Failure)[],
    addressOf: (item: Item) => Address,
    results: readonly AnyResult[],
  ): void {
    items.forEach((item, place) =>
      this.count(item instanceof Failure ? "" : addressOf(item).store, results[place] as AnyResult),
    );
  }

  cells(): Cell[] {
    return [...this.#cells.values()].flatMap((cells) => [...cells.values()]);
  }
}
