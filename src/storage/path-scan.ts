// A backend is asked for a number of documents, and cannot be told a number of bytes. So the cursor of a scan holds,
// beside the adapter's position, how many documents of the size last seen fill a page, and the next page asks for no more.

import type { StorePath } from "../model/address.js";
import { Failure, invalid } from "../model/failure.js";
import { type Account, Lease } from "../model/memory-budget.js";
import { isOversized, type Listed, type Listing, type Oversized } from "./listing.js";

/** A page is shortened to this, unless one document is larger. */
export const PAGE_BYTES = 4 * 1024 * 1024;
export const MAX_PAGE_DOCUMENTS = 1000;

/** The reply, and the documents that are copied out of it. */
const PAGE_COPIES = 2;
/** The format's version, the documents that fill a page, and the position. */
const CURSOR = /^1:([1-9]\d{0,8}):(.*)$/s;

export interface ScanOptions {
  /** Only the `s:` keys whose text starts with it. */
  readonly prefix?: string | undefined;
  /** Of the last page that was dealt with. */
  readonly cursor?: string | undefined;
  /** Documents in a page. */
  readonly limit?: number | undefined;
}

export interface DocumentPage {
  readonly documents: readonly Listed[];
  readonly bytes: number;
  readonly skipped: number;
  /** Text that may be stored, to go on after this page. Only the last page has none. */
  readonly cursor: string | undefined;
}

export async function readPage(
  listing: Listing,
  path: StorePath,
  { prefix = "", cursor, limit = MAX_PAGE_DOCUMENTS }: ScanOptions,
  maxBytes: number,
): Promise<DocumentPage | Oversized | Failure> {
  const parts = cursor === undefined ? [] : CURSOR.exec(cursor);
  if (parts === null) return invalid("The cursor is not one that this version of Sluice gave");
  const asked = Math.min(limit, Number(parts[1] ?? limit));
  const page = await listing.page(path, { prefix, after: parts[2], limit: asked, maxBytes });
  if (page instanceof Failure || isOversized(page)) return page;
  const { documents, skipped, position } = page;
  const bytes = documents.reduce((sum, { document }) => sum + document.length, 0);
  const fill = bytes === 0 ? limit : Math.max(1, Math.floor((PAGE_BYTES * documents.length) / bytes));
  return { documents, bytes, skipped, cursor: position === undefined ? undefined : `1:${fill}:${position}` };
}

/**
 * The pages of a path, for work that nobody waits for. Each waits for room on `account`, and holds it until the next is
 * asked for or the loop is left, so the loop's body must not wait on the same account. A failure is given in place of a
 * page. To go on with the loop is to try that page again, so pause first, and leave if it is not retryable.
 */
export async function* scanPath(
  listing: Listing,
  path: StorePath,
  account: Account,
  options: ScanOptions = {},
): AsyncGenerator<DocumentPage | Failure, void, void> {
  const lease = new Lease(account, "backlog");
  let { cursor } = options;
  let roomBytes = PAGE_BYTES;
  try {
    for (;;) {
      lease.release();
      await lease.wait(() => roomBytes * PAGE_COPIES);
      const page = await readPage(listing, path, { ...options, cursor }, roomBytes);
      if (isOversized(page)) {
        roomBytes = Math.max(page.bytes ?? 0, roomBytes * 2);
        continue;
      }
      lease.resize(page instanceof Failure ? 0 : page.bytes);
      yield page;
      if (page instanceof Failure) continue;
      if (page.cursor === undefined) return;
      [cursor, roomBytes] = [page.cursor, PAGE_BYTES];
    }
  } finally {
    lease.release();
  }
}
