import type { Address } from "../model/address.js";
import type { Dialect } from "../model/document.js";
import { Failure } from "../model/failure.js";
import { BadField } from "./refusal.js";
import type { ServedStore, Services } from "./services.js";

/** A request's items for one Store, and where each stood in the request. */
export interface Part<Item> {
  readonly store: ServedStore;
  readonly items: Item[];
  readonly places: number[];
}

export function partsByStore<Item>(
  services: Services,
  items: readonly (Item | Failure)[],
  addressOf: (item: Item) => Address,
): Part<Item>[] {
  const parts: Part<Item>[] = [];
  items.forEach((item, place) => {
    if (item instanceof Failure) return;
    const store = services.stores.get(addressOf(item).store);
    if (store === undefined) throw new Error("An address of an unknown Store passed validation");
    const part = parts.find((earlier) => earlier.store === store);
    if (part === undefined) return void parts.push({ store, items: [item], places: [place] });
    part.items.push(item);
    part.places.push(place);
  });
  return parts;
}

/** Starts every part in this turn, and puts their results in the request's order. */
export async function gather<Item, Outcome>(
  items: readonly (Item | Failure)[],
  parts: readonly Part<Item>[],
  failed: (failure: Failure) => Outcome,
  run: (part: Part<Item>, index: number) => Promise<Outcome[]> | Failure,
): Promise<Outcome[]> {
  const outcomes = items.map((item) => (item instanceof Failure ? failed(item) : undefined));
  await Promise.all(
    parts.map(async (part, index) => {
      const own = await run(part, index);
      for (const [at, place] of part.places.entries())
        outcomes[place] = own instanceof Failure ? failed(own) : own[at];
    }),
  );
  return outcomes as Outcome[];
}

/** A repeat restores what it leaves out from a list in one Store, which could never speak for another. */
export const OPAQUE_SPANS_STORES = new BadField(
  "INVALID_ARGUMENT",
  "transaction",
  "An opaque transaction must keep to one Store. Send each Store its own request, under its own source.",
);

/** How the documents of an address's Store are written in an answer. */
export function dialectOf({ stores }: Services, address: Address | Failure | undefined): Dialect {
  const store = address instanceof Failure ? undefined : address && stores.get(address.store);
  return store?.actor.rules.dialect ?? "json";
}
