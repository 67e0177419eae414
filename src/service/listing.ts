import { z } from "zod";
import type { Caller } from "../actors/ports/store-port.js";
import { parsePath, SCHEME, type StorePath } from "../model/address.js";
import type { Dialect } from "../model/document.js";
import { Failure } from "../model/failure.js";
import { type DocumentPage, MAX_PAGE_DOCUMENTS, readPage } from "../storage/path-scan.js";
import { openCursorText, sealCursorText } from "./cursor.js";
import { readIntoRoom } from "./page-room.js";
import { BadField } from "./refusal.js";
import { type ServedStore, type Services, storeOf } from "./services.js";

/** MongoDB's limit on a pattern is twice this, and escaping may double a prefix. */
const MAX_PREFIX_BYTES = 4096;

export const pathShape = z.string().describe("sink://<store>/<path>");
const cursorShape = z.string().nullish().describe("The `next_cursor` of the page before");

export const scanShape = z.strictObject({
  path: pathShape,
  prefix: z
    .string()
    .refine(
      (text) => Buffer.byteLength(text) <= MAX_PREFIX_BYTES,
      `must be at most ${MAX_PREFIX_BYTES} bytes`,
    )
    .refine((text) => !/\p{Surrogate}/u.test(text), "holds half of a surrogate pair")
    .default("")
    .describe("Only the s: keys whose text starts with it"),
  cursor: cursorShape,
  limit: z.int().min(1).max(MAX_PAGE_DOCUMENTS).default(100),
});

export const pathsQuery = z.strictObject({
  cursor: cursorShape,
  limit: z.coerce.number().int().min(1).max(MAX_PAGE_DOCUMENTS).default(MAX_PAGE_DOCUMENTS),
});

/** The page's cursor is sealed, so it serves only this path and prefix. */
export async function scanDocuments(
  services: Services,
  { path, prefix, cursor: given, limit }: z.output<typeof scanShape>,
  caller?: Caller,
): Promise<(DocumentPage & { readonly dialect: Dialect }) | Failure> {
  const target = targetOf(services, path);
  if (target instanceof Failure) return target;
  const { place, served } = target;
  const scan = JSON.stringify(["documents", place.store, place.path, prefix]);
  const cursor = given ? openCursorText(scan, given) : undefined;
  if (cursor instanceof Failure) return cursor;
  const page = await readIntoRoom(
    services,
    caller,
    (maxBytes) => readPage(served.actor.store.listing, place, { prefix, cursor, limit }, maxBytes),
    ({ bytes }) => bytes,
  );
  return page instanceof Failure
    ? page
    : {
        ...page,
        cursor: page.cursor === undefined ? undefined : sealCursorText(scan, page.cursor),
        dialect: served.actor.rules.dialect,
      };
}

export async function countDocuments(services: Services, path: string): Promise<{ count: number } | Failure> {
  const target = targetOf(services, path);
  const count =
    target instanceof Failure ? target : await target.served.actor.store.listing.count(target.place);
  return count instanceof Failure ? count : { count };
}

export async function listPaths(
  services: Services,
  name: string,
  { cursor, limit }: z.output<typeof pathsQuery>,
): Promise<{ paths: string[]; next_cursor: string | null } | Failure> {
  const served = storeOf(services, name);
  if (served instanceof Failure) return served;
  const scan = JSON.stringify(["paths", name]);
  const after = cursor ? openCursorText(scan, cursor) : undefined;
  const paths =
    after instanceof Failure ? after : await served.actor.store.listing.paths(after ?? "", limit + 1);
  if (paths instanceof Failure) return paths;
  const last = paths.length > limit ? paths[limit - 1] : undefined;
  return {
    paths: paths.slice(0, limit).map((path) => `${SCHEME}${name}/${path}`),
    next_cursor: last === undefined ? null : sealCursorText(scan, last),
  };
}

function targetOf(services: Services, path: string): { place: StorePath; served: ServedStore } | Failure {
  const place = parsePath(path);
  if (place instanceof Failure) return new BadField(place.code, "path", place.message);
  const served = storeOf(services, place.store);
  return served instanceof Failure ? served : { place, served };
}
