import { type Address, addressOf } from "../../model/address.js";
import type { Document } from "../../model/document.js";
import type { Failure } from "../../model/failure.js";
import {
  type CommitOutcome,
  CONFLICT,
  type LoadOutcome,
  type Metadata,
  type Oversized,
  sameVersion,
  type ScanPage,
  type Store,
  type Stored,
  type StoreTraits,
  type Write,
} from "../store.js";
import { memoryListing } from "./memory-listing.js";
import { MemoryRows } from "./memory-rows.js";

/** A Store in memory. A call takes its whole effect at once, as it is made, and uses no timer or randomness. */
export class MemoryStore implements Store {
  readonly rows = new MemoryRows();
  readonly listing = memoryListing(
    () => [...this.documents].map(([uri, { stored }]) => ({ uri, stored })),
    (path) => this.homes.get(path) ?? path,
  );
  protected readonly documents = new Map<string, { readonly address: Address; readonly stored: Stored }>();
  /** The path for which each alias stands. */
  protected readonly homes = new Map<string, string>();
  #sequence = 0;

  constructor(
    readonly traits: StoreTraits,
    readonly check: Store["check"],
  ) {}

  load(addresses: readonly Address[], maxBytes = Infinity): Promise<(LoadOutcome | Oversized)[]> {
    let roomBytes = maxBytes;
    assertOneCall(addresses);
    return Promise.resolve(
      addresses.map((address) => {
        const bytes = this.peek(address)?.document.length ?? 0;
        if (bytes > roomBytes) return { kind: "oversized", bytes };
        roomBytes -= bytes;
        const home = this.homes.get(address.path);
        return { kind: "loaded", stored: this.peek(address), ...(home !== undefined && { home }) };
      }),
    );
  }

  commit(writes: readonly Write[]): Promise<CommitOutcome[]> {
    assertOneCall(writes.map((write) => write.address));
    return Promise.resolve(writes.map((write) => this.#apply(write)));
  }

  scan(store: string, path: string, cursor: string | undefined, limit: number): Promise<ScanPage | Failure> {
    const prefix = `sink://${store}/${this.homes.get(path) ?? path}/`;
    const entries = [...this.documents]
      .filter(([uri]) => uri.startsWith(prefix) && !uri.includes("/", prefix.length))
      .filter(([uri]) => cursor === undefined || uri > cursor)
      .sort(([a], [b]) => (a < b ? -1 : 1));
    const page = entries.slice(0, limit);
    const addresses = page.map(([, { address }]) => addressOf(store, path, address.key));
    return Promise.resolve({
      addresses,
      skipped: 0,
      cursor: entries.length > limit ? page.at(-1)?.[0] : undefined,
    });
  }

  ping(): Promise<Failure | undefined> {
    return Promise.resolve(undefined);
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  /** What a load would give now. */
  peek(address: Address): Stored | undefined {
    return this.documents.get(this.slot(address))?.stored;
  }

  /** Why the backend would not store that document. */
  protected rejection?(document: Document, address: Address): Failure | undefined;

  #apply(write: Write): CommitOutcome {
    const current = this.peek(write.address);
    if (write.kind === "replace" || write.kind === "remove") {
      if (!current || !sameVersion(current.version, write.version)) return CONFLICT;
    }
    if (write.kind === "remove") {
      this.documents.delete(this.slot(write.address));
      return { kind: "committed" };
    }
    if (write.kind === "insert" && current) return CONFLICT;
    const failure = this.rejection?.(write.document, write.address);
    if (failure) return { kind: "rejected", failure };
    if (write.kind !== "overwrite") {
      const version = this.put(write.address, write.document, this.#kept(write.metadata));
      return { kind: "committed", version };
    }
    const marks = this.traits.overwriteKeepsMarks ? current?.metadata?.marks : undefined;
    this.put(write.address, write.document, this.#kept({ revision: write.metadata.revision, marks }));
    return { kind: "committed" };
  }

  #kept({ revision, marks, born, deleted }: Metadata): Metadata | undefined {
    const bare = marks === undefined && born === undefined && !deleted;
    if (bare && !this.traits.overwriteKeepsMarks) return undefined;
    return {
      revision,
      ...(marks !== undefined && { marks }),
      ...(born !== undefined && { born }),
      ...(deleted && { deleted }),
    };
  }

  protected put(address: Address, document: Document, metadata: Metadata | undefined): Stored["version"] {
    // As on MongoDB, a BSON version is the content itself, so a document that is changed and changed back has its old one.
    const version =
      this.traits.dialect === "bson"
        ? Buffer.concat([document, Buffer.from(metadataText(metadata))])
        : String(++this.#sequence);
    this.documents.set(this.slot(address), { address, stored: { document, metadata, version } });
    return version;
  }

  protected slot({ uri, store, path }: Address): string {
    const home = this.homes.get(path);
    return home === undefined ? uri : `sink://${store}/${home}${uri.slice(uri.lastIndexOf("/"))}`;
  }
}

function metadataText(metadata: Metadata | undefined): string {
  if (!metadata) return "";
  return JSON.stringify([metadata.revision.toString("hex"), metadata.marks, metadata.born, metadata.deleted]);
}

/** The real adapters rely on this, so a caller that breaks it must fail here too. */
function assertOneCall(addresses: readonly Address[]): void {
  if (addresses.some(({ path }) => path !== addresses[0]?.path)) throw new Error("one call spans two paths");
  if (new Set(addresses.map(({ uri }) => uri)).size < addresses.length) throw new Error("a key repeats");
}
