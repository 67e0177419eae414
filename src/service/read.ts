import type { Caller } from "../actors/ports/store-port.js";
import type { Address } from "../model/address.js";
import type { Failure } from "../model/failure.js";
import type { ReadResult } from "../model/operation.js";
import { gather, partsByStore } from "./by-store.js";
import type { Services } from "./services.js";

const itself = (address: Address): Address => address;

/** One result for each address, in order. The request itself fails only when every read met an overload. */
export async function read(
  services: Services,
  addresses: readonly (Address | Failure)[],
  caller?: Caller,
): Promise<ReadResult[] | Failure> {
  const parts = partsByStore(services, addresses, itself);
  const results = await gather(addresses, parts, failedRead, ({ store, items }) =>
    store.actor.read(items, caller?.memory, caller),
  );
  const [first] = results;
  if (first?.status === "FAILED" && results.every(isOverloaded)) return first.failure;
  services.metrics.reads.countAll(addresses, itself, results);
  return results;
}

function failedRead(failure: Failure): ReadResult {
  return { status: "FAILED", failure };
}

function isOverloaded(result: ReadResult): boolean {
  return (
    result.status === "FAILED" && result.failure.code === "RESOURCE_EXHAUSTED" && result.failure.retryable
  );
}
