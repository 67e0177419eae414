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
  delete: 14,
  keep: 15,
  out: 16,
} as const;

/** The table of a document that the next step goes on with. */
export const KEPT_SLOT = 17;
/** The metatables of the library's values, and what this execution has required. */
export const LibrarySlot = { decimalMetatable: 29, textMetatable: 30, required: 31 } as const;
/** Compiled programs follow. */
export const FIRST_PROGRAM_SLOT = 32;

export function cameIn(metatable: number): boolean {
  return metatable >= Slot.lazyObject && metatable <= Slot.wholeArray;
}
