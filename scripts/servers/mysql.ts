import { join } from "node:path";
import { createConnection } from "mysql2/promise";
import { condaPrefix, run } from "./install.js";
import { Deployment, isRoot } from "./server-process.js";

const MYSQL_VERSION = "9.6";

/** A conda prefix, which holds `mysqld`. */
export function installMysql(): Promise<string> {
  return condaPrefix("mysql-server", MYSQL_VERSION);
}

/** A private MySQL on a socket in its own folder, in UTC. It keeps nothing safe: it is there to answer queries. */
export function launchMysql() {
  return Deployment.launch("mysql", undefined, async (deployment) => {
    const program = join(await installMysql(), "bin", "mysqld");
    const socketPath = join(deployment.folder, "socket");
    const settings = [
      "--no-defaults",
      ...(isRoot ? ["--user=root"] : []),
      `--datadir=${join(deployment.folder, "data")}`,
      `--socket=${socketPath}`,
      "--skip-networking",
      "--loose-mysqlx=OFF",
      "--skip-log-bin",
      "--performance-schema=OFF",
      "--innodb-flush-method=nosync",
      "--innodb-flush-log-at-trx-commit=0",
      "--innodb-doublewrite=OFF",
      "--innodb-redo-log-capacity=8M",
      "--innodb-buffer-pool-size=32M",
      "--default-time-zone=+00:00",
    ];
    await run(program, [...settings, "--initialize-insecure"]);
    const connection = { socketPath, user: "root" };
    const isReady = async () => (await createConnection(connection)).end().then(() => true);
    await deployment.add({ name: "mysql", program, args: settings, isReady }).start();
    return { connection };
  });
}
