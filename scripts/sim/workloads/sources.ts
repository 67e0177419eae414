import { openReaders, SchemaFault } from "../../../src/actors/sources/record-readers.js";
import { SourceDecoder } from "../../../src/actors/sources/source-decoder.js";
import { Failure, invalid } from "../../../src/model/failure.js";
import { parseAddress } from "../../../src/model/address.js";
import { DEAD_LETTER_HEADER, parseNote } from "../../../src/model/records/dead-letter.js";
import { UriTemplate } from "../../../src/model/uri-template.js";
import type { SimNode } from "../node.js";
import { idsOf, MERGES, must, STORE } from "../operations.js";
import type { Workload } from "../workload.js";
import type { World } from "../world.js";

const TOPIC = "clicks";
const KEYS = ["a", "b", "c"];
const PATHS = ["sim/here", "sim/there"];
const FIRST_GROUP = "clicks";

interface Definition {
  readonly uri: string;
  readonly program: string;
  readonly maxBytes: number;
}

const GOOD = { uri: `sink://${STORE}/sim/here/s:{value.key}`, program: MERGES.append, maxBytes: 1000 };
const DEFINITIONS: readonly Definition[] = [
  GOOD,
  { ...GOOD, uri: `sink://${STORE}/sim/there/s:{value.key}` },
  { ...GOOD, uri: `sink://${STORE}/sim/here/s:{value.missing}` },
  { ...GOOD, program: "return function() error('not yet') end" },
  { ...GOOD, maxBytes: 10 },
];

const READERS = await openReaders(
  { topic: TOPIC, format: "json" },
  { registry: undefined, file: () => invalid("There are no files"), warn: () => undefined },
);

function decoderOf({ uri, program, maxBytes }: Definition, { actor }: SimNode): SourceDecoder {
  if (READERS instanceof SchemaFault) throw new Error(READERS.reason);
  return new SourceDecoder(
    {
      template: must(UriTemplate.parse(uri)),
      action: "merge",
      program: { name: "append", source: program },
      readers: READERS,
    },
    { rules: { ...actor.rules, maxBytes }, check: (address) => actor.store.check(address) },
  );
}

/** A source whose definition and group differ between configurations. Each record is applied or dead-lettered, once. */
export function sources(world: World): Workload {
  const { random, cluster } = world;
  const partitions = [0, 1].slice(0, random.between(1, 2));
  const configurations = new Map<number, { definition: Definition; group: string }>();
  const groups = new Map<SimNode, string>();
  const sent: { id: string; place: string }[] = [];
  const committed = (group: string, partition: number) =>
    cluster.committedOffset(group, TOPIC, partition) ?? 0;
  cluster.createTopic(TOPIC, partitions.length);

  const configured = () => {
    // Only a group that has read every partition can be continued from.
    const renames =
      random.chance(0.3) && partitions.every((partition) => committed(FIRST_GROUP, partition) > 0);
    const fresh = { definition: random.pick(DEFINITIONS), group: renames ? "renamed" : FIRST_GROUP };
    const configuration = configurations.get(world.configuration) ?? fresh;
    configurations.set(world.configuration, configuration);
    return configuration;
  };
  world.equip.push((node) => {
    const { definition, group } = configured();
    const build = (stored: unknown) => {
      world.reached("earlier definition");
      return Promise.resolve(decoderOf(stored as Definition, node));
    };
    groups.set(node, group);
    node.storeLog.addSource({
      ...{ name: group, log: node.log, topic: TOPIC, group, fold: true },
      decoder: decoderOf(definition, node),
      recipe: { definition, retentionMs: world.storeSettings.markRetentionMs, build },
    });
  });

  const produce = (): void => {
    const partition = random.pick(partitions);
    for (let count = random.between(1, 6); count > 0; count--) {
      const { id, key } = world.intent("append", random.pick(KEYS), "click");
      const [offset] = cluster.produce(TOPIC, partition, [
        { key: null, value: Buffer.from(JSON.stringify({ id, key })) },
      ]);
      sent.push({ id, place: `${partition}:${offset}` });
    }
  };
  const rewind = (): void => {
    const [group, partition] = [groups.get(world.anyNode()) ?? FIRST_GROUP, random.pick(partitions)];
    if (committed(group, partition) < 2) return;
    cluster.rebalance(group);
    cluster.setCommittedOffset(group, TOPIC, partition, random.between(1, committed(group, partition)));
  };
  const continueStopped = async (): Promise<void> => {
    for (const node of [...world.nodes]) {
      for (const { name: source, partition, stop } of node.storeLog.report().partitions) {
        if (stop?.cause !== "another_group") continue;
        const order = { source, partition, newGeneration: false, continueFrom: FIRST_GROUP };
        const outcome = await node.call(({ storeLog }) => storeLog.resume(order));
        if (outcome && !(outcome instanceof Failure)) world.reached("continued group");
      }
    }
  };
  const isDrained = (): boolean =>
    world.nodes.every((node) =>
      partitions.every(
        (partition) =>
          committed(groups.get(node) ?? "", partition) === cluster.partition(TOPIC, partition).end,
      ),
    );
  const operate = async (): Promise<void> => {
    for (await world.pause(500); world.stormy || world.healing || !isDrained(); await world.pause(500))
      await continueStopped();
  };

  return {
    run: () => Promise.all([world.whileStormy(200, produce), world.whileStormy(4000, rewind), operate()]),
    check() {
      const applied = PATHS.flatMap((path) =>
        KEYS.flatMap((key) => {
          const stored = world.store.peek(must(parseAddress(`sink://${STORE}/${path}/s:${key}`)));
          return idsOf(stored?.document, world.rules) ?? [];
        }),
      );
      const letters = cluster.topics.get(`${world.logSettings.topic}.dlq`)?.partitions ?? [];
      const notes = letters.flatMap(({ records }) =>
        records.map(({ headers }) => must(parseNote(headers[DEAD_LETTER_HEADER]))),
      );
      for (const { id, place } of sent) {
        const times = applied.filter((other) => other === id).length;
        const own = notes.filter(
          (note) => note.topic === TOPIC && `${note.partition}:${note.offset}` === place,
        );
        const lettered = new Set(own.map((note) => note.id)).size;
        if (times + lettered !== 1)
          world.violation(`the source's ${id} was applied ${times} times, and has ${lettered} dead letters`);
      }
    },
  };
}
