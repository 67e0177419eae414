// Queries and commands in a backend's own language. This file checks what all backends share: the Store, the page and
// the cursor. Each adapter decides what its backend may be asked.

import { hash } from "node:crypto";
import type { Caller } from "../actors/ports/store-port.js";
import { parsePath, SCHEME, STORE_NAME } from "../model/address.js";
import { Failure, tooLarge } from "../model/failure.js";
import { noRoomFor } from "../model/memory-budget.js";
import { quote } from "../model/quote.js";
import type { Encoding } from "../model/wire/request-context.js";
import type {
  Native,
  NativeCommand,
  NativeCount,
  NativeReply,
  Projection,
  SortField,
} from "../storage/native.js";
import { PAGE_BYTES } from "../storage/path-scan.js";
import type { Work } from "./admission.js";
import { MAX_CURSOR_BYTES, openCursor, sealCursor } from "./cursor.js";
import { readIntoRoom } from "./page-room.js";
import { BadField } from "./refusal.js";
import { type ServedStore, type Services, storeOf } from "./services.js";

/** Of a Query, a Count or a Scan. */
export const NATIVE_READ: Work = { scope: "read", bringsWork: true };
export const NATIVE_EXECUTE: Work = { scope: "admin", bringsWork: true };

export const DEFAULT_PAGE_SIZE = 100;
export const MAX_PAGE_SIZE = 1000;

/** `uri` is `sink://store`, and then as much of a path as the backend needs. */
export type Command = Omit<NativeCommand, "segments"> & { readonly uri: string };

export interface QueryRequest {
  readonly command: Command;
  /** From 1. Zero means 1. */
  readonly page: number;
  /** Zero means the default. */
  readonly pageSize: number;
  readonly sort: readonly SortField[];
  readonly projection: Projection | undefined;
}

export interface ScanRequest {
  readonly command: Command;
  /** Zero means the default. */
  readonly batchSize: number;
  /** Empty at the start. */
  readonly cursor: Buffer;
  readonly projection: Projection | undefined;
}

interface Page {
  readonly encoding: Encoding;
  /** As BSON or as JSON text. They count in the caller's lease. */
  readonly documents: readonly Buffer[];
}

/** Only a full page has more. */
export type QueryPage = Page & { readonly hasMore: boolean };
/** The cursor is empty at the end, and only a page with documents has one. */
export type ScanPage = Page & { readonly nextCursor: Buffer };

/** The Store's backend has no language of its own. */
export class NoNativeQueries extends Failure {
  constructor(store: string) {
    super("INVALID_ARGUMENT", `The Store "${store}" has no native queries. Scan or count a path instead.`);
  }
}

export async function nativeQuery(
  services: Services,
  { command, page, pageSize, sort, projection }: QueryRequest,
  caller?: Caller,
): Promise<QueryPage | Failure> {
  const target = targetOf(services, command);
  if (target instanceof Failure) return target;
  const size = pageSize || DEFAULT_PAGE_SIZE;
  const sorted = sort.map(({ field }) => field);
  const refusal =
    checkSize("page_size", size) ??
    checkFields("sort", sorted) ??
    checkFields("projection", projection?.fields ?? []);
  if (refusal) return refusal;
  const options = { offset: (Math.max(page, 1) - 1) * size, size, sort, projection };
  const found = await readIntoRoom(
    services,
    caller,
    (maxBytes) => target.native.query(target.command, { ...options, maxBytes }),
    bytesOf,
  );
  return found instanceof Failure ? found : { ...found, encoding: target.store.actor.rules.dialect };
}

export async function nativeCount(services: Services, command: Command): Promise<NativeCount | Failure> {
  const target = targetOf(services, command);
  return target instanceof Failure ? target : target.native.count(target.command);
}

/** A retryable RESOURCE_EXHAUSTED means that there was no room for the page, and the same request may be sent again. */
export async function nativeScan(
  services: Services,
  { command, batchSize, cursor, projection }: ScanRequest,
  caller?: Caller,
): Promise<ScanPage | Failure> {
  const target = targetOf(services, command);
  if (target instanceof Failure) return target;
  const size = batchSize || DEFAULT_PAGE_SIZE;
  const refusal = checkSize("batch_size", size) ?? checkFields("projection", projection?.fields ?? []);
  if (refusal) return refusal;
  const scan = identityOf(command, projection);
  const after = cursor.length === 0 ? undefined : openCursor(scan, cursor);
  if (after instanceof Failure) return after;
  const found = await readIntoRoom(
    services,
    caller,
    (maxBytes) => target.native.scan(target.command, { after, size, projection, maxBytes }),
    bytesOf,
  );
  if (found instanceof Failure) return found;
  const nextCursor = found.position ? sealCursor(scan, found.position) : Buffer.alloc(0);
  if (nextCursor.length > MAX_CURSOR_BYTES)
    return tooLarge(`The values that the scan sorts by do not fit a cursor of ${MAX_CURSOR_BYTES} bytes.`);
  return { encoding: target.store.actor.rules.dialect, documents: found.documents, nextCursor };
}

/** An error of the backend is a reply without `success`. A failure with `outcomeUnknown` may have had its effect. */
export async function nativeExecute(
  services: Services,
  command: Command,
  caller?: Caller,
): Promise<NativeReply | Failure> {
  const target = targetOf(services, command);
  if (target instanceof Failure) return target;
  // A command cannot be sent again into more room, so a large reply overdraws the budget instead.
  const lease = caller?.memory;
  const held = lease?.bytes ?? 0;
  if (lease && !lease.tryResize(held + PAGE_BYTES)) return noRoomFor("The reply", lease, held + PAGE_BYTES);
  const reply = await target.native.execute(target.command, services.maxAnswerDocumentBytes);
  if (lease && lease.bytes > 0) lease.resize(held + (reply instanceof Failure ? 0 : reply.payload.length));
  return reply;
}

/** The Store that a command's URI names, and the rest of it. A gateway routes by this. */
export function parseCommandUri(uri: string): { store: string; segments: readonly string[] } | Failure {
  const store = uri.slice(SCHEME.length);
  if (uri.startsWith(SCHEME) && STORE_NAME.test(store)) return { store, segments: [] };
  const path = parsePath(uri);
  return path instanceof Failure ? new BadField(path.code, "uri", path.message) : path;
}

function targetOf(
  services: Services,
  { uri, ...rest }: Command,
): { store: ServedStore; native: Native; command: NativeCommand } | Failure {
  const place = parseCommandUri(uri);
  if (place instanceof Failure) return place;
  const store = storeOf(services, place.store);
  if (store instanceof Failure) return new BadField("INVALID_ARGUMENT", "uri", store.message);
  const { native } = store.actor.store;
  if (!native) return new NoNativeQueries(place.store);
  if (rest.payload.length > 0 && rest.contentType === "")
    return new BadField("INVALID_ARGUMENT", "content_type", "A payload needs its content_type.");
  return { store, native, command: { ...rest, segments: place.segments } };
}

function checkSize(name: string, size: number): Failure | undefined {
  if (size <= MAX_PAGE_SIZE) return undefined;
  return new BadField("INVALID_ARGUMENT", name, `${name} is at most ${MAX_PAGE_SIZE}, not ${size}.`);
}

function checkFields(name: string, fields: readonly string[]): Failure | undefined {
  const seen = new Set<string>();
  for (const field of fields) {
    if (field.trim() === "" || field.includes("\0"))
      return new BadField("INVALID_ARGUMENT", name, `A field of the ${name} is blank or holds U+0000.`);
    if (seen.has(field))
      return new BadField("INVALID_ARGUMENT", name, `The ${name} names ${quote(field)} twice.`);
    seen.add(field);
  }
  return undefined;
}

function identityOf(
  { uri, method, path, query, headers, contentType, payload }: Command,
  projection: Projection | undefined,
): string {
  const named = headers.map(({ name, values }) => [name, values]);
  const kept = projection && [projection.fields, projection.exclude];
  return JSON.stringify([uri, method, path, query, named, contentType, hash("sha256", payload), kept]);
}

function bytesOf({ documents }: { readonly documents: readonly Buffer[] }): number {
  return documents.reduce((sum, { length }) => sum + length, 0);
}
