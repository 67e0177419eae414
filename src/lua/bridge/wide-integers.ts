// The fengari engine has 32-bit integers. What it would get wrong is refused before the script runs.

import type { Key } from "../../model/address.js";
import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker, int32At, int64At, valueEnd } from "../../model/codec/bson-walker.js";
import { type Failure, invalid } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import { isNested } from "./document-scan.js";
import type { Inputs } from "./inputs.js";

export function wideIntegerIn({ current, incoming }: Inputs): Failure | undefined {
  const path = (current && findWideInteger(current)) ?? (incoming && findWideInteger(incoming));
  return path === undefined ? undefined : tooWide(`field ${quote(path, 200)}`);
}

export function wideKey(key: Key): Failure | undefined {
  return key.kind === "int64" && BigInt.asIntN(32, key.value) !== key.value ? tooWide("the key") : undefined;
}

function tooWide(what: string): Failure {
  return invalid(`cannot take ${what}: the fengari engine has 32-bit integers; use the wasm engine`);
}

/** The path of the first integer that needs more than 32 bits, those inside a timestamp or a scope included. */
function findWideInteger(bytes: Buffer, start = 0): string | undefined {
  for (const element = new BsonWalker(bytes, start); element.next();) {
    const { type, valueStart } = element;
    if (type === Bson.INT64) {
      const value = int64At(bytes, valueStart);
      if (value < -(2 ** 31) || value >= 2 ** 31) return element.name();
    } else if (type === Bson.TIMESTAMP) {
      if ((int32At(bytes, valueStart) | int32At(bytes, valueStart + 4)) < 0) return element.name();
    } else if (isNested(type) || type === Bson.CODE_WITH_SCOPE) {
      const path = findWideInteger(
        bytes,
        isNested(type) ? valueStart : valueEnd(bytes, Bson.STRING, valueStart + 4),
      );
      if (path !== undefined) return `${element.name()}.${path}`;
    }
  }
  return undefined;
}
