import { describe } from "vitest";
import { LIKE_EMBEDDED, LIKE_MONGODB, LIKE_SEARCH, MemoryStore } from "./memory-store.js";
import { storeContract } from "../storage/store-contract.js";

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["the embedded Store", LIKE_EMBEDDED],
  ["search", LIKE_SEARCH],
])("the memory Store, behaving like %s", (_, traits) => {
  let paths = 0;
  storeContract({
    open: () => Promise.resolve(new MemoryStore(traits)),
    freshPath: () => `shop/c${paths++}`,
  });
});
