import type { Address } from "../../src/model/address.js";
import type { Dialect } from "../../src/model/document.js";
import { invalid } from "../../src/model/failure.js";
import { DEFAULT_REQUEST_LIMITS, type RequestContext } from "../../src/model/wire/request-context.js";

export function rulesOf(dialect: Dialect) {
  return { dialect, reservedFields: ["__sink"], maxBytes: 4096, maxDepth: 8 };
}

/** The Stores `json` and `bson`, neither of which takes the path `closed`, and the program `add`. */
export const context: RequestContext = {
  target: (store) =>
    store === "json" || store === "bson"
      ? {
          rules: rulesOf(store),
          check: ({ path }: Address) => (path === "closed" ? invalid("closed") : undefined),
        }
      : undefined,
  program: (name) => (name === "add" ? { name, source: "configured" } : undefined),
  limits: { ...DEFAULT_REQUEST_LIMITS, maxOperations: 20, maxProgramBytes: 100, maxRequestBytes: 1 << 22 },
  inlinePrograms: true,
};
