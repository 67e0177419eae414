// `drop` and `rebuild`. A start with a changed statement is refused, so they cannot be requests to a server. Each runs as
// one more worker of the configuration, for as long as it takes.

import { Vigil } from "../actors/topics/vigil.js";
import { owedBy } from "../actors/feeds/owed-changes.js";
import { flushDeeply } from "../actors/effects/deep-flush.js";
import { isDeepStrictEqual } from "node:util";
import { ConfigError } from "../config/config-error.js";
import type { Config } from "../config/schema.js";
import type { Environment } from "../model/environment.js";
import { Failure } from "../model/failure.js";
import type { Planned } from "../sql/plan.js";
import { changedStatements } from "../sql/run/catalog.js";
import { fieldTypesOf } from "../sql/run/collections.js";
import { removeLeaving } from "../sql/run/removal.js";
import type { SqlRunner } from "../sql/run/sql-runner.js";
import { Metrics } from "./metrics/metrics.js";
import type { ServedStore } from "./services.js";
import { openBackends } from "./wiring/backends.js";
import { openCore } from "./wiring/core.js";
import type { SqlRemoval } from "./wiring/plan.js";
import { SqlFile } from "./wiring/sql-file.js";

const MARKER_WAIT_MS = 10_000;

/** How far a command has got. It is read while the command runs. */
export class SqlProgress {
  /** The statements that were removed, the named one and those that read it. */
  removed: string[] = [];
  deleted = 0;
  /** Other changed statements, which must be rebuilt too before anything can start. */
  stillChanged: string[] = [];
  vigil: Vigil | undefined;
  runner: SqlRunner | undefined;

  get waitsFor(): string {
    return [this.vigil?.waitsFor, this.vigil?.failure?.message].filter(Boolean).join(": ");
  }
}

export interface SqlCommand extends SqlRemoval {
  readonly config: Config;
  readonly environment: Environment;
  readonly progress: SqlProgress;
  readonly open?: typeof openBackends;
}

export async function dropOrRebuild(command: SqlCommand): Promise<void> {
  const { config, verb, name, progress } = command;
  if (!config.sql) throw new ConfigError("The configuration has no `sql` section.");
  const file = new SqlFile(config, config.sql);

  await asWorker(command, { verb, name }, async (served, { parts }, vigil) => {
    const { catalog, store } = parts;
    progress.removed = catalog.catalog.entries.filter(({ leaving }) => leaving).map((entry) => entry.name);
    // A rebuilt statement keeps its collection, with the indexes that the user has made, unless that has fixed types.
    const removesPath = ({ statement }: Planned): boolean => {
      const next = file.statements.find((one) => one.name === statement.name);
      if (!next) return true;
      return (
        store.store.declarePath !== undefined &&
        !isDeepStrictEqual(fieldTypesOf(next.columns), fieldTypesOf(statement.columns))
      );
    };
    const onDeleted = (documents: number): void => void (progress.deleted += documents);
    await removeLeaving(
      { ...parts, removesPath, onDeleted, untilPublished: () => untilPublished(served, vigil) },
      vigil,
    );
    progress.stillChanged = changedStatements(catalog.statements, file.statements).map((one) => one.name);
  });
  if (verb === "drop" || progress.stillChanged.length > 0) return;

  await asWorker(command, undefined, async (served, runner, vigil) => {
    await runner.untilFilled(vigil);
    await flushDeeply(runner.parts.effects, vigil);
    await untilPublished(served, vigil);
  });
}

async function asWorker(
  { config, environment, progress, open }: SqlCommand,
  removal: SqlRemoval | undefined,
  work: (served: ServedStore, runner: SqlRunner, vigil: Vigil) => Promise<void>,
): Promise<void> {
  const core = await openCore(config, { role: "all", stores: [], removal }, new Metrics(), environment, open);
  const served = [...core.stores.values()].find(({ sql }) => sql);
  try {
    if (!served?.sql) throw new ConfigError("sql.into names a Store that has no `storage` here.");
    core.start();
    progress.runner = served.sql;
    await work(
      served,
      served.sql,
      (progress.vigil = new Vigil(environment.clock, new AbortController().signal)),
    );
  } finally {
    await core.close();
  }
}

async function untilPublished({ feeds, log }: ServedStore, vigil: Vigil): Promise<boolean> {
  const owed = await Promise.all(
    feeds.filter(({ settings }) => settings.flushed).map((feed) => owedBy(feed, vigil)),
  );
  if (!log || owed.length === 0) return true;
  // Its markers have the sinks publish at once.
  const flushed = await log.flush(MARKER_WAIT_MS, { left: false });
  if (flushed instanceof Failure) vigil.failure = flushed;
  for (const published of owed) if (!(await published())) return false;
  return true;
}
