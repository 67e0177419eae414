import { Failure } from "../../../src/model/failure.js";
import { CALLER, type Workload } from "../workload.js";
import type { World } from "../world.js";

/** A flush that succeeds has seen every record before it resolved. */
export function flushes(world: World): Workload {
  const { history } = world;
  const flush = async (): Promise<void> => {
    const before = history.loggedRecords().map(({ partition, offset }) => `${partition}:${offset}`);
    const outcome = await world.anyNode().call(({ storeLog }) => storeLog.flush(2000, CALLER));
    if (!outcome || outcome instanceof Failure || outcome.waiting.length > 0) return;
    world.reached("flush");
    const open = history
      .loggedRecords()
      .find(
        ({ partition, offset, passedMs }) =>
          passedMs === Infinity && before.includes(`${partition}:${offset}`),
      );
    if (open)
      world.violation(
        `a flush answered before record ${open.offset} of partition ${open.partition} was resolved`,
      );
  };
  return { run: () => world.whileStormy(2000, flush) };
}
