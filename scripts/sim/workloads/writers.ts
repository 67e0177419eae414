import { WriterRefusal } from "../../../src/actors/writers/writer-state.js";
import { Failure } from "../../../src/model/failure.js";
import { operationOf, type Intent } from "../operations.js";
import type { Workload } from "../workload.js";
import type { World } from "../world.js";
import { KEYS } from "./documents.js";

const ID = "producer";

/** A producer that resends through any node, and at times crashes and sends everything again from its first batch. */
export function writers(world: World): Workload {
  const { random } = world;
  const batches: Intent[][] = [];
  let epoch: number | undefined;
  let firstSequence: number | undefined;
  let acknowledged = 0;

  const open = async (): Promise<void> => {
    const opened = await world.anyNode().call(({ storeLog }) => storeLog.writers.open(ID));
    if (!opened || opened instanceof Failure || opened instanceof WriterRefusal) return;
    epoch = opened.epoch;
    firstSequence ??= opened.nextSequence;
    if (random.chance(0.5)) acknowledged = 0;
  };
  const publish = async (inEpoch: number): Promise<void> => {
    const operations = (batches[acknowledged] ?? []).map((intent) => operationOf(intent, world.rules));
    const batch = { epoch: inEpoch, sequence: (firstSequence ?? 0) + acknowledged, operations };
    const send = () => world.anyNode().call(({ storeLog }) => storeLog.writers.publish(ID, batch));
    const [outcome] = await Promise.all(random.chance(0.2) ? [send(), send()] : [send()]);
    world.record(`writer batch ${batch.sequence}: ${JSON.stringify(outcome)}`);
    if (outcome && "offsets" in outcome) acknowledged++;
    if (outcome instanceof WriterRefusal || random.chance(0.05)) epoch = undefined;
  };
  const step = async (): Promise<void> => {
    batches.push(
      Array.from({ length: random.between(1, 4) }, () => world.intent("append", random.pick(KEYS), "writer")),
    );
    while (acknowledged < batches.length) {
      await (epoch === undefined ? open() : publish(epoch));
      await world.pause(20);
    }
  };
  return {
    run: () => world.whileStormy(400, step),
    check() {
      const records = world.history.loggedRecords();
      for (const { id } of batches.flat()) {
        const copies = records.filter((record) => record.id === id).length;
        if (copies === 0) world.violation(`the writer's ${id} was acknowledged, and is not in the Log`);
        world.reached("writer's record in the Log twice", copies - 1);
      }
    },
  };
}
