import { type Address, parseAddress } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import {
  type CommitOutcome,
  type LoadOutcome,
  type Oversized,
  sameVersion,
  type ScanPage,
  type Store,
  type StoreTraits,
  type Write,
} from "../store.js";
import { embeddedTraits } from "../traits.js";
import {
  decodeRecord,
  encodeRecord,
  longKeyOf,
  marksOf,
  pathPrefix,
  revisionOf,
  shortened,
} from "./document-record.js";
import { EmbeddedFile } from "./embedded-file.js";
import { EmbeddedListing } from "./embedded-listing.js";
import { EmbeddedRows } from "./embedded-rows.js";

interface EmbeddedStoreOptions {
  /** A folder of the Store's own. It is created when missing. */
  readonly path: string;
  /** Metadata is kept beside documents, but the name is reserved here too, so that they fit any Store. */
  readonly metadataField: string;
}

export async function openEmbeddedStore(options: EmbeddedStoreOptions): Promise<Store | Failure> {
  const file = await EmbeddedFile.open(options.path);
  return file instanceof Failure ? file : new EmbeddedStore(file, options.metadataField);
}

/** Only Sluice writes this file, so a document's revision is its version. */
class EmbeddedStore implements Store {
  readonly traits: StoreTraits;
  readonly rows: EmbeddedRows;
  readonly listing: EmbeddedListing;
  readonly #file: EmbeddedFile;

  constructor(file: EmbeddedFile, metadataField: string) {
    this.#file = file;
    this.rows = new EmbeddedRows(file);
    this.listing = new EmbeddedListing(file);
    this.traits = embeddedTraits(metadataField);
  }

  check(): undefined {
    return undefined;
  }

  async load(addresses: readonly Address[], maxBytes = Infinity): Promise<(LoadOutcome | Oversized)[]> {
    const prefix = pathPrefix(addresses[0]?.path ?? "");
    let bytes = 0;
    const loadOne = (address: Address): LoadOutcome | Oversized => {
      // lmdb lends this buffer only until its next call.
      const borrowed = this.#file.documents.getBinaryFast(slotOf(prefix, typedKeyOf(address)));
      if (!borrowed) return { kind: "loaded", stored: undefined };
      if (bytes + borrowed.length > maxBytes) return { kind: "oversized", bytes: borrowed.length };
      bytes += borrowed.length;
      const { document, metadata } = decodeRecord(Buffer.from(borrowed.subarray(0, borrowed.length)));
      return { kind: "loaded", stored: { document, metadata, version: metadata.revision } };
    };
    const outcomes = this.#file.read(() => addresses.map(loadOne));
    if (!(outcomes instanceof Failure)) return outcomes;
    return addresses.map(() => ({ kind: "unavailable", failure: outcomes }));
  }

  commit(writes: readonly Write[]): Promise<CommitOutcome[]> {
    const prefix = pathPrefix(writes[0]?.address.path ?? "");
    return this.#file.writeEach(writes, (write) => this.#apply(prefix, write));
  }

  scan(store: string, path: string, cursor: string | undefined, limit: number): Promise<ScanPage | Failure> {
    const { documents } = this.#file;
    const prefix = pathPrefix(path);
    const range = {
      start: Buffer.from(`${prefix}${cursor ?? ""}\0`),
      end: Buffer.from(`${prefix}\x7f`),
      limit,
    };
    return Promise.resolve(
      this.#file.read(() => {
        const names = [...documents.getKeys(range).map((slot) => slot.toString("latin1", prefix.length))];
        const addresses = names
          .map((name) => {
            const record = name.startsWith("#") && documents.getBinaryFast(Buffer.from(prefix + name));
            return parseAddress(`sink://${store}/${path}/${record ? longKeyOf(record) : name}`);
          })
          .filter((address): address is Address => !(address instanceof Failure));
        return {
          addresses,
          skipped: names.length - addresses.length,
          cursor: names.length === limit ? names.at(-1) : undefined,
        };
      }),
    );
  }

  ping(): Promise<Failure | undefined> {
    return Promise.resolve(this.#file.read(() => this.#file.disk.failure));
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  #apply(prefix: string, write: Write): CommitOutcome {
    const { documents } = this.#file;
    const typedKey = typedKeyOf(write.address);
    const slot = slotOf(prefix, typedKey);
    const current = documents.getBinaryFast(slot);
    if (!conditionHolds(write, current)) return { kind: "conflict" };
    if (write.kind === "remove") {
      documents.removeSync(slot);
      return { kind: "committed" };
    }
    const { revision } = write.metadata;
    const metadata =
      write.kind === "overwrite" ? { revision, marks: current && marksOf(current) } : write.metadata;
    documents.putSync(slot, encodeRecord(typedKey, write.document, metadata));
    return { kind: "committed", version: revision };
  }
}

function conditionHolds(write: Write, current: Buffer | undefined): boolean {
  if (write.kind === "overwrite") return true;
  if (write.kind === "insert") return current === undefined;
  return current !== undefined && sameVersion(revisionOf(current), write.version);
}

function typedKeyOf({ uri }: Address): string {
  return uri.slice(uri.lastIndexOf("/") + 1);
}

function slotOf(prefix: string, typedKey: string): Buffer {
  return Buffer.from(prefix + shortened(typedKey), "latin1");
}
