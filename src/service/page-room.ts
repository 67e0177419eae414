import type { Caller } from "../actors/ports/store-port.js";
import { Failure, tooLarge } from "../model/failure.js";
import { noRoomFor } from "../model/memory-budget.js";
import { isOversized, type Oversized } from "../storage/listing.js";
import { PAGE_BYTES } from "../storage/path-scan.js";
import type { Services } from "./services.js";

/**
 * Reads a page into room that the request has taken from the memory budget. One that does not fit is read again into
 * more, up to the limit of an answer. The request then keeps only as much as the page holds.
 */
export async function readIntoRoom<Page extends object>(
  { maxAnswerDocumentBytes: limit }: Services,
  caller: Caller | undefined,
  read: (maxBytes: number) => Promise<Page | Oversized | Failure>,
  bytesOf: (page: Page) => number,
): Promise<Page | Failure> {
  const lease = caller?.memory;
  const held = lease?.bytes ?? 0;
  for (let room = Math.min(PAGE_BYTES, limit); ;) {
    if (caller?.left) return new Failure("DEADLINE_EXCEEDED", "The caller has left.");
    if (lease && !lease.tryResize(held + room)) return noRoomFor("This page", lease, held + room);
    const page = await read(room);
    const fits = !(page instanceof Failure || isOversized(page));
    // A transport releases the lease of a caller that leaves, and would not do so a second time.
    if (lease && lease.bytes > 0) lease.resize(held + (fits ? bytesOf(page) : 0));
    if (!isOversized(page)) return page;
    if (room === limit) {
      return tooLarge(
        `The page is larger than ${limit} bytes (limits.max_answer_bytes). Ask for fewer documents or fields.`,
      );
    }
    room = Math.min(limit, Math.max(page.bytes ?? 0, room * 4));
  }
}
