import { z } from "zod";
import { keySegment } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import { RowTable } from "../../storage/row-table.js";
import type { StorePort } from "../ports/store-port.js";
import type { JournaledFeed } from "./feed-journal.js";
import { feedFormat } from "./feed-rows.js";

const KEYS_PER_STEP = 2000;

const progressSchema = z.object({
  /** A cursor means nothing in another path. */
  path: z.string().optional(),
  cursor: z.string().optional(),
  /** Documents listed so far, and those whose key no address can spell. */
  listed: z.number(),
  skipped: z.number(),
  done: z.boolean(),
});

export type BackfillProgress = Omit<z.infer<typeof progressSchema>, "path" | "cursor">;

/**
 * Lists the next documents of the feed's path as changed. The place is kept in the Store, so any process can go on
 * from it. After the last step, or with `restart`, the next one begins again.
 */
export async function backfillStep(
  store: StorePort,
  feed: JournaledFeed,
  restart: boolean,
): Promise<BackfillProgress | Failure> {
  const { name, path } = feed.settings;
  const table = new RowTable(store.store.rows, feedFormat(progressSchema));
  const last = store.heldBack(path) ?? (await table.read(`backfills/${name}`));
  if (last instanceof Failure) return last;
  const goesOn = last && !last.state.done && !restart && (last.state.path ?? path) === path;
  const before = goesOn ? last.state : { cursor: undefined, listed: 0, skipped: 0 };

  const limit = Math.min(KEYS_PER_STEP, feed.settings.maxOutstanding);
  const page = await store.store.scan(store.name, path, before.cursor, limit);
  if (page instanceof Failure) return page;
  const keys = page.addresses.map(({ key }) => keySegment(key));
  const failure = await feed.rows.add(keys, { quiet: true });
  if (failure) return failure;
  feed.backlog.add(keys.length);

  const progress = {
    listed: before.listed + keys.length,
    skipped: before.skipped + page.skipped,
    done: page.cursor === undefined,
  };
  const saved = await table.save(`backfills/${name}`, { ...progress, path, cursor: page.cursor }, last);
  return saved instanceof Failure ? saved : progress;
}
