import { setImmediate as nextTurn } from "node:timers/promises";
import { escapeSegment, parseAddress, SCHEME, type StorePath } from "../../model/address.js";
import { copyOf } from "../../model/codec/byte-writer.js";
import { Failure, invalid } from "../../model/failure.js";
import {
  type Listed,
  type ListedPage,
  type Listing,
  type Oversized,
  PageFill,
  type PageRequest,
} from "../listing.js";
import { documentOf, isFlagged, longKeyOf, pathPrefix, shortened } from "./document-record.js";
import type { EmbeddedFile } from "./embedded-file.js";

/** Reads block the event loop, so a count gives way after this many. */
const COUNTED_AT_ONCE = 2000;
/** After every character of a canonical URI. */
const LAST = "\x7f";
/** What stands in lmdb for a long key or path starts with this, and so sorts before any typed key. */
const HASHED = "#";

/** A position is the last key of the page, as it stands in lmdb after its path. */
export class EmbeddedListing implements Listing {
  readonly inKeyOrder = true;
  readonly #file: EmbeddedFile;

  constructor(file: EmbeddedFile) {
    this.#file = file;
  }

  async page(path: StorePath, request: PageRequest): Promise<ListedPage | Oversized | Failure> {
    if (!/^[!-~]{0,240}$/.test(request.after ?? ""))
      return invalid("The cursor is not one that this Store gave");
    return this.#file.read(() => this.#page(path, request));
  }

  async count({ path }: StorePath): Promise<number | Failure> {
    const head = pathPrefix(path);
    let count = 0;
    for (let after: string | undefined = ""; after !== undefined; await nextTurn()) {
      const from: string = after;
      const last = this.#file.read(() => {
        const names = this.#names(head, "", from, COUNTED_AT_ONCE);
        for (const name of names) if (!isFlagged(this.#record(head, name))) count++;
        return names.at(-1);
      });
      if (last instanceof Failure) return last;
      after = last;
    }
    return count;
  }

  /** Leaps from each path's first key to the next path's. A long path is stored only as a hash, and cannot be told. */
  async paths(after: string, limit: number): Promise<string[] | Failure> {
    return this.#file.read(() => {
      const paths: string[] = [];
      for (let from = after; paths.length < limit;) {
        const [slot] = this.#file.documents.getKeys({ start: Buffer.from(`${from} ${LAST}`), limit: 1 });
        if (slot === undefined) break;
        from = slot.toString("latin1", 0, slot.indexOf(" "));
        if (!from.startsWith(HASHED)) paths.push(from);
      }
      return paths;
    });
  }

  #page(
    { store, path }: StorePath,
    { prefix, after = "", limit, maxBytes }: PageRequest,
  ): ListedPage | Oversized {
    const head = pathPrefix(path);
    const wanted = prefix && `s:${escapeSegment(prefix)}`;
    // A hash tells nothing of its key, so every one of them may have the prefix.
    const names = this.#names(head, HASHED, after, wanted ? limit : 0);
    if (shortened(wanted) === wanted) names.push(...this.#names(head, wanted, after, limit - names.length));
    const fill = new PageFill<Listed>(maxBytes);
    let skipped = 0;
    let last = after;
    for (const name of names) {
      const record = this.#record(head, name);
      const typedKey = name.startsWith(HASHED) ? longKeyOf(record) : name;
      if (!isFlagged(record) && typedKey.startsWith(wanted)) {
        const address = parseAddress(`${SCHEME}${store}/${path}/${typedKey}`);
        const document = documentOf(record);
        if (address instanceof Failure) skipped++;
        else if (!fill.admits(document.length)) break;
        else fill.items.push({ address, document: copyOf(document, 0, document.length) });
      }
      last = name;
    }
    const position = fill.full || names.length === limit ? last : undefined;
    return fill.oversized ?? { documents: fill.items, skipped, position };
  }

  /** Those that start with `start`, from after `after`. */
  #names(head: string, start: string, after: string, limit: number): string[] {
    const from = after < start ? start : `${after}\0`;
    const end = start + LAST;
    if (limit === 0 || from >= end) return [];
    const range = { start: Buffer.from(head + from), end: Buffer.from(head + end), limit };
    return [...this.#file.documents.getKeys(range).map((slot) => slot.toString("latin1", head.length))];
  }

  /** lmdb lends this buffer only until its next call. The name was read in the same turn, so the record is there. */
  #record(head: string, name: string): Buffer {
    return this.#file.documents.getBinaryFast(Buffer.from(head + name)) as Buffer;
  }
}
