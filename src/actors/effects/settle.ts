// Waits until all that is under way now has come to rest: the Logs' records, the effects in the journals, and whatever
// those send in turn. Other traffic may never stop, so it cannot wait for silence. It goes in rounds instead, each of
// which sees the journals' present rows passed on and then the Logs' present records resolved. After r rounds, whatever
// is left of what it waits for is a message with r hops or more. So it is done once no message that deep is in a
// journal, or has been relayed since the round before. No clock is involved.

import { storeOf } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import type { TopicView } from "../topics/topic-view.js";
import type { Vigil } from "../topics/vigil.js";
import { deepestHop, type Journal, parseRowKey } from "./journal.js";
import { deepestSince, relayKey, relayTable } from "./relay-row.js";

const RELAY_ROWS_PER_PAGE = 100;

/** A Store with a Log, as far as messages pass through it. */
export interface Station {
  readonly name: string;
  readonly journal: Journal;
  readonly logView: TopicView;
}

interface Look {
  /** By relay, the last of its rows. */
  readonly lastKeys: Map<number, string>;
  /** By the key of a relay's row, its latest batch. */
  readonly sequences: Map<string, number>;
  readonly stores: Set<string>;
  deepest: number;
}

/** Gives the Stores that it has followed messages into, or false when the vigil has ended. */
export async function settle<S extends Station>(
  origins: readonly S[],
  stationOf: (store: string) => S | undefined,
  vigil: Vigil,
): Promise<S[] | false> {
  const looks = new Map<S, Look | undefined>(origins.map((station) => [station, undefined]));
  for (let rounds = 0; ; rounds++) {
    let deepest = 0;
    // The loop also reaches the stations that it adds.
    for (const [station, before] of looks) {
      const look = await vigil.until(`the journal of Store ${station.name}`, () => lookAt(station, before));
      if (!look) return false;
      looks.set(station, look);
      deepest = Math.max(deepest, look.deepest);
      for (const next of [...look.stores].map(stationOf))
        if (next && !looks.has(next)) looks.set(next, undefined);
    }
    for (const [station, look] of looks)
      if (look && !(await untilRelayed(station, look, vigil))) return false;
    if (deepest < rounds) return [...looks.keys()];
    const logs = [...looks.keys()].map(({ name, logView }) => [`the Log of Store ${name}`, logView] as const);
    if (!(await vigil.untilConsumed(logs))) return false;
  }
}

/** Waits for the effects that are in the journal now, and not for what they lead to. False when the vigil has ended. */
export async function relayed(station: Station, vigil: Vigil): Promise<boolean> {
  const look = await vigil.until(`the journal of Store ${station.name}`, () => lookAt(station, undefined));
  return look && untilRelayed(station, look, vigil);
}

/** The journal first and the relays second, since that is the way in which a message moves. */
async function lookAt({ journal }: Station, before: Look | undefined): Promise<Look | Failure> {
  const look: Look = { lastKeys: new Map(), sequences: new Map(), stores: new Set(), deepest: 0 };
  const note = (key: string): void => {
    const { relay } = parseRowKey(key);
    if (key > (look.lastKeys.get(relay) ?? "")) look.lastKeys.set(relay, key);
  };
  for await (const row of journal.all()) {
    if (row instanceof Failure) return row;
    if (row.state instanceof Failure) return row.state;
    note(row.key);
    look.deepest = Math.max(look.deepest, deepestHop(row.state));
    for (const { items } of row.state.entries)
      for (const item of items) if (item[0] === "message") look.stores.add(storeOf(item[1]));
  }
  for await (const page of relayTable(journal.rows).list(relayKey(""), RELAY_ROWS_PER_PAGE)) {
    if (page instanceof Failure) return page;
    for (const { key, state } of page) {
      if (state instanceof Failure) return state;
      look.sequences.set(key, state.sequence);
      if (before) look.deepest = Math.max(look.deepest, deepestSince(state, before.sequences.get(key) ?? 0));
      // Its latest batch may still be on its way.
      if (state.sequence !== before?.sequences.get(key)) state.rows.forEach(note);
      for (const store of state.stores) look.stores.add(store);
    }
  }
  return look;
}

async function untilRelayed({ name, journal }: Station, { lastKeys }: Look, vigil: Vigil): Promise<boolean> {
  const waiting = new Map(lastKeys);
  return vigil.until(`the relays of Store ${name}`, async () => {
    for (const [relay, lastKey] of waiting) {
      const page = await journal.page(relay, 1);
      if (page instanceof Failure) return page;
      if (page.some(({ key }) => key <= lastKey)) return false;
      waiting.delete(relay);
    }
    return true;
  });
}
