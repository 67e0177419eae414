import type { Log } from "../../mailboxes/log.js";
import { type Environment, within } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { Store } from "../../storage/store.js";
import { ConfigError } from "../../config/config-error.js";
import type { Config } from "../../config/schema.js";
import type { OpenLog } from "../../config/drivers/driver.js";
import { prepareStorage } from "./drivers.js";
import type { PlannedStore } from "./plan.js";

const STREAM_CLOSE_MS = 1000;

interface StoreBackends {
  readonly planned: PlannedStore;
  readonly store: Store;
  readonly log: Log | undefined;
}

/** Every Store, Log and Kafka connection that the process has open. */
export interface Backends {
  readonly stores: readonly StoreBackends[];
  /** They are stand-ins that no other process can reach, whatever the configuration says. */
  readonly isolated?: boolean;
  /** Stand-ins have their say on the configuration, once it has the streams of its SQL. */
  adapt?(config: Config): Config;
  /** Opens a connection of a source's or a feed's own. `key` is its place in the configuration. */
  connect(open: OpenLog, key: string): Promise<Log>;
  close(): Promise<unknown>;
}

/** Opens all or none. */
export async function openBackends(
  config: Config,
  toOpen: readonly PlannedStore[],
  environment: Environment,
): Promise<Backends> {
  const opened: Pick<Log, "close">[] = [];
  const close = (): Promise<unknown> => Promise.all(opened.map((backend) => backend.close()));
  const keep = <Backend extends Store | Log>(backend: Backend | Failure, what: string): Backend => {
    if (backend instanceof Failure) throw new ConfigError(`${what}: ${backend.message}`);
    opened.push(backend);
    return backend;
  };
  const outcomes = await Promise.allSettled(
    toOpen.map(async (planned): Promise<StoreBackends> => {
      const { name } = planned;
      const openLog = planned.log?.prepare(name, config.files);
      const store = keep(await prepareStorage(config, planned)(), `Cannot open the Store "${name}"`);
      const unreachable = planned.required ? await store.ping() : undefined;
      if (unreachable) throw new ConfigError(`Cannot reach the Store "${name}": ${unreachable.message}`);
      const log = openLog && keep(await openLog(environment), `Cannot open the Log of "${name}"`);
      return { planned, store, log };
    }),
  );
  const stores: StoreBackends[] = [];
  for (const outcome of outcomes) {
    if (outcome.status === "rejected") {
      await close();
      throw outcome.reason;
    }
    stores.push(outcome.value);
  }
  const connect = async (open: OpenLog, key: string): Promise<Log> => {
    const log = await open(environment);
    if (log instanceof Failure) throw new ConfigError(`${key}: ${log.message}`);
    // A feed publishes again what was not acknowledged, so its brokers are not waited for.
    opened.push({ close: () => within(environment.clock, STREAM_CLOSE_MS, log.close()) });
    return log;
  };
  return { stores, connect, close };
}
