// A partition's offset and marks belong to its group, so under a new group every record would be applied again. That
// may be meant, or the group may only have followed a renamed source. So a group that is new to a partition stops if
// another has read it into this Store and is no longer configured. Each group adds itself to a row that lists the
// partition's readers before it does anything else, so that of two that start at once, the second sees the first.

import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import { RowTable } from "../../storage/row-table.js";
import { digestOf } from "../topics/digest.js";
import type { ConsumerContext } from "./consumer-context.js";
import type { Registered, Stop } from "./partition-registry.js";
import { type Standing, watermarksOf } from "./partition-standing.js";
import { stopByWitness } from "./witness.js";

const readersSchema = z.object({ groups: z.array(z.string()) });

/** Lists our group among the partition's readers, and gives those that came before it. */
export async function enrol(
  { store, consumed: { topic, group, afresh } }: ConsumerContext,
  { registry: { place } }: Standing,
): Promise<string[] | Failure> {
  if (afresh) return [];
  const table = new RowTable(store.store.rows, {
    table: "partitions",
    name: "The row",
    schemas: { 1: readersSchema },
  });
  const key = `#readers/${topic}/${place.partition}/${digestOf([place.cluster], 16)}`;
  const row = await table.read(key);
  if (row instanceof Failure) return row;
  const groups = row?.state.groups ?? [];
  if (groups.includes(group)) return groups.slice(0, groups.indexOf(group));
  const saved = await table.save(key, { groups: [...groups, group] }, row);
  return saved instanceof Failure ? saved : groups;
}

/** Why a group that has never read the partition must not simply begin. */
export async function stopByFormerGroup(
  context: ConsumerContext,
  { registry }: Standing,
  earlier: readonly string[],
): Promise<Stop | Failure | undefined> {
  if (context.consumed.afresh) return undefined;
  const { partition } = registry.place;
  const rows = await registry.ofAllGroups();
  if (rows instanceof Failure) return rows;
  // Another group may be reading on. Its witness looks past the end unless the watermarks are read after its row.
  const watermarks = await watermarksOf(context, partition);
  if (watermarks instanceof Failure) return watermarks;
  const configured = context.groupsOnTopic();
  const keyOf = (group: string): string => registry.ofGroup(group).key;
  const liveMarks = configured.map((group) => rows.get(keyOf(group))?.registration.source);
  const readThese = async (registered: Registered): Promise<boolean | Failure> => {
    const { source, stop } = registered.registration;
    if (stop?.cause === "another_group" || liveMarks.includes(source)) return false;
    const other = await stopByWitness(context.consumed, partition, { registered, watermarks });
    return other instanceof Failure ? other : other === undefined;
  };

  const former: string[] = [];
  for (const group of earlier.filter((name) => !configured.includes(name))) {
    const row = rows.get(keyOf(group));
    const counts = !row || (await readThese(row));
    if (counts instanceof Failure) return counts;
    if (counts) former.push(group);
  }
  if (former.length > 0) return stopFor(`the group ${former.map((group) => quote(group, 255)).join(" or ")}`);

  // A release that kept no list of readers, or a copy of the topic in another cluster, is known by its fingerprint.
  for (const row of rows.values()) {
    if ((row.registration.witness?.offset ?? -1) < watermarks.start) continue;
    const counts = await readThese(row);
    if (counts) return counts instanceof Failure ? counts : stopFor("another group or cluster");
  }
  return undefined;
}

function stopFor(reader: string): Stop {
  return {
    cause: "another_group",
    message:
      `The partition has been read into this Store under ${reader}, which this configuration lacks. To go on ` +
      "from there, as after renaming a source, resume with --continue-from and that group. To apply the " +
      "records again, resume with --new-generation.",
  };
}
