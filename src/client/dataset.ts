import { SCHEME, type StorePath } from "../model/address.js";
import { Failure } from "../model/failure.js";
import type { Encoding } from "../model/wire/request-context.js";
import type { CallOptions, Connection } from "./connection.js";
import { encodeDocument } from "./document-encoder.js";
import { single, SluiceError } from "./errors.js";
import { addressIn, type KeyInput } from "./keys.js";
import {
  countCall,
  type Place,
  queryCall,
  type QueryOptions,
  type QueryPage,
  scanCall,
  type Scanned,
  type ScanOptions,
} from "./listing-calls.js";
import { nameProgram, type PreparedOperation, type ProgramInput } from "./prepared-operation.js";
import { readCall } from "./read-call.js";
import type { WriteResult } from "./results.js";
import { writeCall, type WriteOptions } from "./write-call.js";

export interface Entry<T> {
  readonly key: KeyInput;
  readonly document: T;
}

/** One operation on a dataset of `T`, whose Merges take `Incoming`. */
export type Change<T, Incoming = Partial<T>> =
  | (Entry<T> & { readonly action: "create" | "replace" | "upsert" })
  | (Entry<Incoming> & { readonly action: "merge"; readonly program: ProgramInput })
  | { readonly action: "delete"; readonly key: KeyInput };

export interface MergeOptions extends WriteOptions {
  readonly program: ProgramInput;
}

/** Both forms of a call: `(key, document, options)` and `(entries, options)`. */
type Call<Value, Options> = [target: KeyInput | readonly Entry<Value>[], second?: unknown, options?: Options];

type Succeeded<T> = Exclude<WriteResult<T>, { failure: Failure }>;

/**
 * The documents under one path. A call for one key throws a `SluiceError` when it fails. A call for an array throws a
 * `BatchError` when any of it fails, and that keeps every result.
 */
export class Dataset<T extends object, Incoming extends object = Partial<T>> {
  readonly #connection: Connection;
  readonly #path: StorePath;

  /** @internal Use `SluiceClient.dataset`. */
  constructor(
    connection: Connection,
    path: StorePath,
    readonly encoding: Encoding,
  ) {
    this.#connection = connection;
    this.#path = path;
  }

  /** Fails where the document exists. */
  create(key: KeyInput, document: T, options?: WriteOptions): Promise<Succeeded<T>>;
  create(entries: readonly Entry<T>[], options?: WriteOptions): Promise<Succeeded<T>[]>;
  create(...call: Call<T, WriteOptions>): Promise<unknown> {
    return this.#each(call, (entry) => ({ ...entry, action: "create" }));
  }

  /** Fails where the document does not exist. */
  replace(key: KeyInput, document: T, options?: WriteOptions): Promise<Succeeded<T>>;
  replace(entries: readonly Entry<T>[], options?: WriteOptions): Promise<Succeeded<T>[]>;
  replace(...call: Call<T, WriteOptions>): Promise<unknown> {
    return this.#each(call, (entry) => ({ ...entry, action: "replace" }));
  }

  upsert(key: KeyInput, document: T, options?: WriteOptions): Promise<Succeeded<T>>;
  upsert(entries: readonly Entry<T>[], options?: WriteOptions): Promise<Succeeded<T>[]>;
  upsert(...call: Call<T, WriteOptions>): Promise<unknown> {
    return this.#each(call, (entry) => ({ ...entry, action: "upsert" }));
  }

  merge(key: KeyInput, incoming: Incoming, options: MergeOptions): Promise<Succeeded<T>>;
  merge(entries: readonly Entry<Incoming>[], options: MergeOptions): Promise<Succeeded<T>[]>;
  merge(...call: Call<Incoming, MergeOptions>): Promise<unknown> {
    const { program } = (call[2] ?? call[1]) as MergeOptions;
    return this.#each(call, (entry) => ({ ...entry, action: "merge", program }));
  }

  /** Deleting nothing succeeds. */
  delete(key: KeyInput, options?: WriteOptions): Promise<Succeeded<T>>;
  delete(keys: readonly KeyInput[], options?: WriteOptions): Promise<Succeeded<T>[]>;
  delete(target: KeyInput | readonly KeyInput[], options?: WriteOptions): Promise<unknown> {
    const call = this.write(
      (isList(target) ? target : [target]).map((key) => ({ action: "delete", key })),
      options,
    );
    return isList(target) ? call : single(call);
  }

  /** Undefined where there is no document. */
  read(key: KeyInput, options?: CallOptions): Promise<T | undefined>;
  read(keys: readonly KeyInput[], options?: CallOptions): Promise<(T | undefined)[]>;
  read(target: KeyInput | readonly KeyInput[], options: CallOptions = {}): Promise<unknown> {
    const addresses = (isList(target) ? target : [target]).map((key) => addressIn(this.#path, key));
    const call = readCall<T>(this.#connection, addresses, this.encoding, options).then((results) =>
      results.map((result) => (result.status === "FOUND" ? result.document : undefined)),
    );
    return isList(target) ? call : single(call);
  }

  /** Every document, fetched a page at a time as the loop asks for more. */
  scan(options: ScanOptions = {}): AsyncGenerator<Scanned<T>, void, void> {
    return scanCall(this.#place, options);
  }

  count(options: CallOptions = {}): Promise<number> {
    return countCall(this.#place, options);
  }

  /**
   * One page of a query in the backend's own language. On MongoDB that is `{ filter }` or `{ pipeline }`. On a search
   * Store it is the body of a `_search`, and each item is a whole hit.
   */
  query<Item = T>(command: object = {}, options: QueryOptions = {}): Promise<QueryPage<Item>> {
    return queryCall(this.#place, command, options);
  }

  /** Any mix of actions. Those on one key are applied in order. */
  write(changes: readonly Change<T, Incoming>[], options: WriteOptions = {}): Promise<Succeeded<T>[]> {
    const operations = changes.map((change) => this.#prepare(change));
    return writeCall(this.#connection, operations, options) as Promise<Succeeded<T>[]>;
  }

  /** For a writer, or for `SluiceClient.write`, which can span datasets. */
  prepare(change: Change<T, Incoming>): PreparedOperation {
    const operation = this.#prepare(change);
    if (operation instanceof Failure) throw new SluiceError(operation);
    return operation;
  }

  /** The canonical address of a key. */
  uri(key: KeyInput): string {
    return this.prepare({ action: "delete", key }).uri;
  }

  get #place(): Place {
    const { store, path } = this.#path;
    return { connection: this.#connection, path: `${SCHEME}${store}/${path}`, encoding: this.encoding };
  }

  #prepare(change: Change<T, Incoming>): PreparedOperation | Failure {
    const { encoding } = this;
    const address = addressIn(this.#path, change.key);
    if (address instanceof Failure) return address;
    const document = change.action === "delete" ? undefined : encodeDocument(change.document, encoding);
    if (document instanceof Failure) return document;
    const program = change.action === "merge" ? nameProgram(change.program) : undefined;
    return { uri: address.uri, action: change.action, encoding, document, program };
  }

  #each<Value>(
    [target, second, options]: Call<Value, WriteOptions>,
    changeOf: (entry: Entry<Value>) => Change<T, Incoming>,
  ): Promise<unknown> {
    if (isList(target)) return this.write(target.map(changeOf), second as WriteOptions | undefined);
    return single(this.write([changeOf({ key: target, document: second as Value })], options));
  }
}

function isList<Item>(target: KeyInput | readonly Item[]): target is readonly Item[] {
  return Array.isArray(target);
}
