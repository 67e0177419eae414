import { existsSync, readdirSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { findOnPath, run } from "./install.js";
import { freePort, LOOPBACK } from "./ports.js";
import { asUnprivileged, Deployment, isRoot, NOBODY } from "./server-process.js";

/** Debian keeps the server's programs off the PATH, in a folder for each version. */
const DEBIAN_HOME = "/usr/lib/postgresql";

/** The folder that holds `initdb`, `postgres` and `psql`, if this machine has one. */
export function findPostgres(): string | undefined {
  const versions = existsSync(DEBIAN_HOME)
    ? readdirSync(DEBIAN_HOME).sort((a, b) => Number(b) - Number(a))
    : [];
  const programs = versions.map((version) => join(DEBIAN_HOME, version, "bin", "initdb"));
  const initdb = programs.find((program) => existsSync(program)) ?? findOnPath("initdb");
  return initdb && dirname(initdb);
}

/** A private PostgreSQL that a connector can follow. It trusts the user `postgres`, on the loopback address. */
export function launchPostgres() {
  return Deployment.launch("postgres", undefined, async (deployment) => {
    const bin = findPostgres();
    if (bin === undefined) throw new Error("it needs PostgreSQL's server, and initdb was not found");
    const { folder } = deployment;
    const [data, port] = [join(folder, "data"), await freePort()];
    if (isRoot) await run("chown", [`${NOBODY}:${NOBODY}`, folder]);
    const initial = ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
    await run(...asUnprivileged(join(bin, "initdb"), initial), folder);

    let scripts = 0;
    /** Runs each statement in a transaction of its own, and gives the rows that they print. */
    const sql = async (script: string): Promise<string[]> => {
      const file = join(folder, `script-${++scripts}.sql`);
      await writeFile(file, script);
      const connection = `host=${LOOPBACK} port=${port} user=postgres client_encoding=UTF8`;
      const printed = await run(join(bin, "psql"), [
        "-XqAt",
        "-v",
        "ON_ERROR_STOP=1",
        "-f",
        file,
        connection,
      ]);
      return printed.split("\n").slice(0, -1);
    };
    const settings = [
      `listen_addresses=${LOOPBACK}`,
      `port=${port}`,
      "unix_socket_directories=",
      "wal_level=logical",
      "timezone=UTC",
      "fsync=off",
    ];
    const server = deployment.add({
      name: "postgres",
      program: join(bin, "postgres"),
      args: ["-D", data, ...settings.flatMap((setting) => ["-c", setting])],
      unprivileged: true,
      isReady: () => sql("select 1"),
    });
    await server.start();
    return { port, sql };
  });
}
