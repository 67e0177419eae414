import type { Report } from "./check-log.js";
import { erases, leavesId, mayHaveApplied, precedes, type Step } from "./step.js";

/** The faults that can be named from the ids in one document's lists. `last` is the read of the final state. */
export function checkIds(steps: readonly Step[], last: Step, report: Report): void {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const erasers = steps.filter((step) => erases(step) && mayHaveApplied(step));

  for (const look of steps) {
    const earlier: Step[] = [];
    for (const id of look.seen ?? []) {
      const step = byId.get(id);
      if (!step || !leavesId(step) || !mayHaveApplied(step)) {
        report("unexpected", `${id} ${step ? "failed" : "was never sent or logged"}, and is in the document`);
        continue;
      }
      if (earlier.includes(step)) {
        report("doubled", `${id} is in the document twice`);
        continue;
      }
      const overtaker = earlier.find((other) => precedes(step, other));
      if (overtaker) report("reordered", `${id} came before ${overtaker.id}, and follows it in the document`);
      const eraser = erasers.find((other) => precedes(step, other) && precedes(other, look));
      if (eraser) report("resurrected", `${id} is in the document after the ${eraser.action} ${eraser.id}`);
      earlier.push(step);
    }
  }

  for (const step of steps) {
    if (step.outcome !== "acknowledged" || !leavesId(step) || last.seen?.includes(step.id)) continue;
    if (erasers.every((eraser) => eraser === step || precedes(eraser, step)))
      report("lost", `${step.id} was acknowledged, nothing erased it, and it is not in the document`);
  }
}
