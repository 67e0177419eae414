import { decodeMarks } from "../../../src/model/marks.js";
import { address, must } from "../rig.js";

/** Starts one try of a keyed request on a node. With a Log, it is an accepted one. */
export function tryKey(node, key, given, log = undefined, transaction = undefined) {
  const operations = given.map((operation) => node.rig.operation(operation));
  return node.actor.keys.write({
    key,
    mode: log ? "RETURN_AFTER_ACCEPTED" : "WAIT_UNTIL_APPLIED",
    transaction,
    operations,
    isConfigured: () => false,
    run: (pending, keyed) =>
      log
        ? log.accept(pending, keyed)
        : node.actor.write(pending, { visible: false, caller: { left: false }, keyed, transaction }),
  });
}

/** One try, to its end: that is after its answer, when the row is written behind it. */
export async function keyed(node, ...request) {
  const results = await node.rig.settle(tryKey(node, ...request));
  await node.rig.until(() => node.actor.report().queue.operations === 0);
  return results;
}

export const isAnswerWrite = (call) =>
  call.kind === "writeRows" && call.table === "keys" && JSON.parse(call.writes[0].value).answered > 0;

export const keyMarks = (rig, key) =>
  must(decodeMarks(rig.store.peek(address(key))?.metadata?.marks)).filter(({ name }) =>
    name.startsWith("key:"),
  );
