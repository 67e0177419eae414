import { Failure, unavailable } from "../model/failure.js";
import { invariant } from "../model/invariant.js";
import type { Listing } from "./listing.js";
import type { Native } from "./native.js";
import type { Rows, Store } from "./store.js";

/** What is known of a Store before its backend has been reached. It must have native commands. */
export type Outline = Pick<Store, "traits" | "check"> & Pick<Listing, "inKeyOrder">;

const CLOSED = unavailable("The Store is closed.");

/**
 * Stands in for a Store that cannot be opened while its backend is down. Each call tries to open it, sharing a try that
 * is under way, and fails as in any outage until one has worked.
 */
export function lateStore(
  { traits, check, inKeyOrder }: Outline,
  open: () => Promise<Store | Failure>,
): Store {
  let opening: Promise<Store | Failure> | undefined;
  let closed = false;
  const tryToOpen = async (): Promise<Store | Failure> => {
    const store = await open();
    if (!(store instanceof Failure)) return store;
    opening = undefined;
    return unavailable(store.message);
  };
  const ask = async <Answer>(call: (store: Store) => Promise<Answer>): Promise<Answer | Failure> => {
    const store = closed ? CLOSED : await (opening ??= tryToOpen());
    return store instanceof Failure ? store : call(store);
  };
  const askEach = async <Outcome>(items: readonly unknown[], call: (store: Store) => Promise<Outcome[]>) => {
    const outcomes = await ask(call);
    return outcomes instanceof Failure
      ? items.map(() => ({ kind: "unavailable", failure: outcomes }) as const)
      : outcomes;
  };

  const rows: Rows = {
    get: (...call) => ask((store) => store.rows.get(...call)),
    write: (table, writes) => askEach(writes, (store) => store.rows.write(table, writes)),
    list: (...call) => ask((store) => store.rows.list(...call)),
    expire: (...call) => ask((store) => store.rows.expire(...call)),
  };
  const listing: Listing = {
    inKeyOrder,
    page: (...call) => ask((store) => store.listing.page(...call)),
    count: (...call) => ask((store) => store.listing.count(...call)),
    paths: (...call) => ask((store) => store.listing.paths(...call)),
  };
  const native: Native = {
    query: (...call) => ask((store) => nativeOf(store).query(...call)),
    count: (...call) => ask((store) => nativeOf(store).count(...call)),
    scan: (...call) => ask((store) => nativeOf(store).scan(...call)),
    execute: (...call) => ask((store) => nativeOf(store).execute(...call)),
  };
  return {
    traits,
    check,
    rows,
    listing,
    native,
    load: (addresses, maxBytes) => askEach(addresses, (store) => store.load(addresses, maxBytes)),
    commit: (writes, visible) => askEach(writes, (store) => store.commit(writes, visible)),
    scan: (...call) => ask((store) => store.scan(...call)),
    removePath: (path) => ask(async (store) => store.removePath?.(path)),
    ping: () => ask((store) => store.ping()),
    async close() {
      closed = true;
      const store = await opening;
      if (!(store instanceof Failure)) await store?.close();
    },
  };
}

function nativeOf({ native }: Store): Native {
  invariant(native, "a late Store has native commands");
  return native;
}
