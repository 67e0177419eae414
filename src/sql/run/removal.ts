// Removes the statements that the catalog shows as leaving. By then no program acts for them: their numbers are no
// longer current, so a message that is still on its way does nothing. Each step may be repeated after a crash.

import { flushDeeply } from "../../actors/effects/deep-flush.js";
import { forgetFeed } from "../../actors/feeds/feed-rows.js";
import type { Vigil } from "../../actors/topics/vigil.js";
import type { Planned } from "../plan.js";
import { withEntries } from "./catalog.js";
import { applyToPage, pathOf, untilDone } from "./pages.js";
import type { RunnerParts } from "./sql-runner.js";

export interface RemovalParts extends RunnerParts {
  /** Whether the collection or index goes too, and not only its documents. */
  removesPath(planned: Planned): boolean;
  /** Until the sinks have published what the deletes gave them. */
  untilPublished(): Promise<boolean>;
  onDeleted(documents: number): void;
}

/** False when the vigil has ended. */
export async function removeLeaving(parts: RemovalParts, vigil: Vigil): Promise<boolean> {
  const { catalog, store } = parts;
  const names = catalog.catalog.entries.filter(({ leaving }) => leaving).map(({ name }) => name);
  const plan = catalog.planOf(catalog.statements);
  const leaving = names.flatMap((name) => plan.statements.get(name) ?? []);
  const pathsOf = ({ path, statePath }: Planned): string[] =>
    [statePath, path].filter((one) => one !== undefined);

  vigil.waitsFor = "other processes to hear of it";
  await catalog.outlastLeases(vigil.signal);
  if (!(await flushDeeply(parts.effects, vigil, []))) return false;
  for (const path of leaving.flatMap(pathsOf)) if (!(await empty(parts, path, vigil))) return false;
  if (!(await parts.untilPublished())) return false;

  for (const planned of leaving) {
    const { kind, name } = planned.statement;
    if (kind === "sink" && !(await untilDone(vigil, name, () => forgetFeed(store.store.rows, name))))
      return false;
    for (const path of parts.removesPath(planned) ? pathsOf(planned) : [])
      if (!(await untilDone(vigil, path, async () => store.store.removePath?.(pathOf(path))))) return false;
  }
  return untilDone(vigil, "the catalog", () =>
    catalog.update((now) =>
      withEntries(now, (entry) => (names.includes(entry.name) && entry.leaving ? undefined : entry)),
    ),
  );
}

/** By Deletes, so that feeds hear of them and timers are cleared. It ends with a walk that finds nothing. */
async function empty(parts: RemovalParts, path: string, vigil: Vigil): Promise<boolean> {
  let cursor: string | undefined;
  for (let found = 0; ;) {
    const step = await vigil.until(`the documents of ${path} to be deleted`, () =>
      applyToPage(parts, path, cursor, (address) => ({ action: "delete", address, returnDocument: false })),
    );
    if (!step) return false;
    parts.onDeleted(step.documents);
    found += step.documents;
    ({ cursor } = step);
    if (cursor !== undefined) continue;
    if (found === 0) return true;
    found = 0;
  }
}
