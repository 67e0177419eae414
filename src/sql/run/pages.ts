import type { StorePort } from "../../actors/ports/store-port.js";
import type { Vigil } from "../../actors/topics/vigil.js";
import { type Address, parsePath, type StorePath } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Account } from "../../model/memory-budget.js";
import type { Operation } from "../../model/operation.js";
import { scanPath } from "../../storage/path-scan.js";

/** What a walk through a collection needs of its Store. */
export interface Walked {
  readonly store: StorePort;
  readonly account: Account;
}

export interface Step {
  readonly documents: number;
  /** Undefined after the last page. */
  readonly cursor: string | undefined;
}

export function pathOf(uri: string): StorePath {
  const path = parsePath(uri);
  invariant(!(path instanceof Failure), "a statement's name and sql.into make a path");
  return path;
}

/** Applies an operation to each document of one page. It must be one that may be repeated. */
export async function applyToPage(
  { store, account }: Walked,
  path: string,
  cursor: string | undefined,
  operationAt: (address: Address) => Operation,
): Promise<Step | Failure> {
  let page;
  // Leaving the loop gives the page's memory back, which the operations may need.
  for await (page of scanPath(store.store.listing, pathOf(path), account, { cursor })) break;
  invariant(page, "a scan has a page");
  if (page instanceof Failure) return page;
  const operations = page.documents.map(({ address }) => operationAt(address));
  return (await applyAll(store, operations)) ?? { documents: operations.length, cursor: page.cursor };
}

export async function applyAll(
  store: StorePort,
  operations: readonly Operation[],
): Promise<Failure | undefined> {
  const refusal = operations.length > 0 ? store.refusal(operations) : undefined;
  if (refusal || operations.length === 0) return refusal;
  const results = await store.write(operations, { visible: false, caller: { left: false } });
  const index = results.findIndex((result) => "failure" in result);
  const result = results[index];
  if (!result || !("failure" in result)) return undefined;
  return new Failure(
    result.failure.code,
    `${operations[index]?.address.uri}: ${result.failure.message}`,
    true,
  );
}

/** Does the work again until it gives no failure. False when the vigil has ended. */
export function untilDone(
  vigil: Vigil,
  what: string,
  work: () => Promise<Failure | undefined>,
): Promise<boolean> {
  return vigil.until(what, async () => (await work()) ?? true);
}
