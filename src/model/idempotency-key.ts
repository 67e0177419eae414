import { Failure } from "./failure.js";
import { quote } from "./quote.js";

export const IDEMPOTENCY_HEADER = "idempotency-key";
export const KEY_PATTERN = /^[!-~](?:[ -~]{0,253}[!-~])?$/;
export const KEY_RULE =
  "An idempotency key is 1 to 255 printable ASCII characters, with no space at either end.";

/** The key belongs to another request. Nothing of this one was written. */
export class KeyReused extends Failure {
  constructor(key: string, store: string) {
    super(
      "INVALID_ARGUMENT",
      `The idempotency key ${quote(key)} first came to Store ${store} with another request. ` +
        "Repeat that request unchanged, or give this one a new key.",
    );
  }
}
