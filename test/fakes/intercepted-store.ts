import type { Address } from "../../src/model/address.js";
import type { Failure } from "../../src/model/failure.js";
import type {
  CommitOutcome,
  LoadOutcome,
  Rows,
  RowWrite,
  Store,
  Table,
  Write,
} from "../../src/storage/store.js";

export type StoreCall =
  | { readonly kind: "load"; readonly addresses: readonly Address[] }
  | { readonly kind: "commit"; readonly writes: readonly Write[]; readonly visible: boolean }
  | { readonly kind: "getRows"; readonly table: Table; readonly keys: readonly string[] }
  | { readonly kind: "writeRows"; readonly table: Table; readonly writes: readonly RowWrite[] }
  | { readonly kind: "other" };

/** The ways in which one call can end. */
export interface Endings<T> {
  /** Makes the call. */
  perform(): Promise<T>;
  /** The answer when the call certainly did nothing. */
  refused(failure: Failure): T;
  /** The answer when the caller cannot tell. */
  unknown(failure: Failure): T;
}

export type Interceptor = <T>(call: StoreCall, endings: Endings<T>) => Promise<T>;

/** One process's view of a Store, with a network between them that `intercept` plays. */
export function interceptedStore(store: Store, intercept: Interceptor, behind: Rows = store.rows): Store {
  const reading = <T>(call: StoreCall, perform: () => Promise<T | Failure>): Promise<T | Failure> =>
    intercept<T | Failure>(call, { perform, refused: (failure) => failure, unknown: (failure) => failure });
  const writing = (call: StoreCall, items: readonly unknown[], perform: () => Promise<CommitOutcome[]>) =>
    intercept<CommitOutcome[]>(call, {
      perform,
      refused: (failure) => items.map(() => ({ kind: "unavailable", failure })),
      unknown: (failure) => items.map(() => ({ kind: "unknown", failure })),
    });
  const other = { kind: "other" } as const;
  const rows: Rows = {
    get: (table, keys) => reading({ kind: "getRows", table, keys }, () => behind.get(table, keys)),
    write: (table, writes) =>
      writing({ kind: "writeRows", table, writes }, writes, () => behind.write(table, writes)),
    list: (...args) => reading(other, () => behind.list(...args)),
    expire: (...args) => reading(other, () => behind.expire(...args)),
  };
  return {
    traits: store.traits,
    rows,
    listing: {
      inKeyOrder: store.listing.inKeyOrder,
      page: (...args) => reading(other, () => store.listing.page(...args)),
      count: (...args) => reading(other, () => store.listing.count(...args)),
      paths: (...args) => reading(other, () => store.listing.paths(...args)),
    },
    check: (address) => store.check(address),
    load(addresses, maxBytes) {
      const refused = (failure: Failure): LoadOutcome[] =>
        addresses.map(() => ({ kind: "unavailable", failure }));
      return intercept(
        { kind: "load", addresses },
        { perform: () => store.load(addresses, maxBytes), refused, unknown: refused },
      );
    },
    commit: (writes, visible) =>
      writing({ kind: "commit", writes, visible }, writes, () => store.commit(writes, visible)),
    scan: (...args) => reading(other, () => store.scan(...args)),
    ping: () => reading(other, () => store.ping()),
    close: () => store.close(),
  };
}
