import type { Log } from "../../mailboxes/log.js";
import type { Environment } from "../../model/environment.js";
import type { Failure } from "../../model/failure.js";
import type { Store } from "../../storage/store.js";
import type { ConfigFiles } from "../files.js";

// Each file beside this one describes a driver: its keys, their defaults, and a `prepare` that its schema adds to what
// it parsed. Preparing reads the files that the keys name, and is all that `config check` does. Only opening loads the
// driver's packages.

/** The Store that a driver is to serve. */
export interface Site {
  readonly name: string;
  readonly metadataField: string;
  /** Otherwise opening must succeed while the backend is down. */
  readonly required: boolean;
  readonly files: ConfigFiles;
  /** Where the configuration's Stores keep their rows. They may share a server, and none may reach another's. */
  readonly internalDatabases: readonly string[];
}

export type OpenStore = () => Promise<Store | Failure>;
export type OpenLog = (environment: Environment) => Promise<Log | Failure>;
