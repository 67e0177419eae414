import type { Caller } from "../actors/ports/store-port.js";
import { Failure } from "../model/failure.js";
import { parseReceipt } from "../model/records/receipt.js";
import { logOf, type Services } from "./services.js";

/** What became of an accepted operation. */
export async function followReceipt(services: Services, text: string, caller: Caller) {
  const receipt = parseReceipt(text);
  if (receipt instanceof Failure) return receipt;
  const log = logOf(services, receipt.store);
  return log instanceof Failure ? log : log.receipt(receipt, caller);
}
