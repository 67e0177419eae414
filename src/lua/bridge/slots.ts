/** Where the engine keeps what the prelude returns under these names. */
export const Slot = {
  /** Metatables of tables that came in: still being fetched, or whole. */
  lazyObject: 1,
  lazyArray: 2,
  wholeObject: 3,
  wholeArray: 4,
  /** Metatables of `json.object()` and `json.array()`. */
  newObject: 5,
  newArray: 6,
  nullMetatable: 7,
  null: 8,
  run: 9,
  start: 10,
  renew: 11,
  setGuarded: 12,
  onError: 13,
} as const;

/** Compiled programs follow. */
export const FIRST_PROGRAM_SLOT = 32;
