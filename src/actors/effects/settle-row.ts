// Finds out which of a row's entries in doubt have landed. First the document is fenced: after that, no commit that was
// filed earlier can still land, and the row that the document names is final. Each entry names the row that came before
// it, so the document's commits form a chain, and an entry has landed exactly if it is on that chain. The rows between
// the two are all still there, since a relay passes nothing on while an earlier row has an entry of the same document.

import { parseAddress } from "../../model/address.js";
import { type RowId, sameRow } from "../../model/agenda.js";
import { Failure } from "../../model/failure.js";
import type { Versioned } from "../../storage/row-table.js";
import type { StorePort } from "../ports/store-port.js";
import { type Entry, type Journal, type JournalRow, parseRowKey, rowKey } from "./journal.js";

const CACHED_ROWS = 16;

/** Rewrites the row with only the entries that have landed, and gives it as it is then. */
export async function settleRow(
  store: Pick<StorePort, "fence">,
  journal: Journal,
  key: string,
  row: Versioned<JournalRow>,
): Promise<Versioned<JournalRow> | Failure> {
  const id = parseRowKey(key);
  // The entries of one row mostly go on in the same later ones.
  const later = new Map<string, Promise<Versioned<JournalRow> | undefined | Failure>>();
  const read = (laterKey: string) => {
    const reading = later.get(laterKey) ?? journal.table.read(laterKey);
    if (later.size >= CACHED_ROWS) later.clear();
    later.set(laterKey, reading);
    return reading;
  };

  const hasLanded = async ({ uri, after }: Entry): Promise<boolean | Failure> => {
    const address = parseAddress(uri);
    let latest: RowId | undefined | Failure =
      address instanceof Failure ? address : await store.fence(address, after);
    while (latest && !(latest instanceof Failure) && latest.stamp > id.stamp) {
      const next = await read(rowKey(id.relay, latest));
      latest = next instanceof Failure ? next : next?.state.entries.find((entry) => entry.uri === uri)?.after;
    }
    return latest instanceof Failure ? latest : sameRow(latest, id);
  };

  const { open, entries } = row.state;
  const verdicts = await Promise.all(
    entries.map(async (entry) => ((open ?? entry.doubt) ? hasLanded(entry) : true)),
  );
  const failure = verdicts.find((verdict) => verdict instanceof Failure);
  if (failure) return failure;
  const landed = entries
    .filter((_, index) => verdicts[index])
    .map(({ uri, after, items }) => ({ uri, after, items }));
  return journal.table.save(key, { entries: landed }, row);
}
