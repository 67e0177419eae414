import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { LOOPBACK } from "./ports.js";
import { runFolder } from "./server-process.js";

/** None is the product's usual port, so a developer's own servers are never taken for these. */
export const PORTS = {
  mongodb8: 27108,
  mongodb7: 27107,
  kafka: 29092,
  opensearch: 29200,
  elasticsearch: 29201,
  elasticsearch9: 29202,
};

export type ServerName = keyof typeof PORTS;
export const SERVER_NAMES = Object.keys(PORTS) as ServerName[];

export const servers = {
  mongodb8: { uri: `mongodb://${LOOPBACK}:${PORTS.mongodb8}/?replicaSet=rs0`, port: PORTS.mongodb8 },
  mongodb7: { uri: `mongodb://${LOOPBACK}:${PORTS.mongodb7}/?replicaSet=rs0`, port: PORTS.mongodb7 },
  kafka: { brokers: [`${LOOPBACK}:${PORTS.kafka}`], port: PORTS.kafka },
  opensearch: { endpoint: `http://${LOOPBACK}:${PORTS.opensearch}`, port: PORTS.opensearch },
  elasticsearch: { endpoint: `http://${LOOPBACK}:${PORTS.elasticsearch}`, port: PORTS.elasticsearch },
  elasticsearch9: { endpoint: `http://${LOOPBACK}:${PORTS.elasticsearch9}`, port: PORTS.elasticsearch9 },
};

export const folderOf = (name: ServerName): string => join(runFolder, name);
export const pidFileOf = (name: ServerName): string => join(folderOf(name), "pid");

/** A pid can be given out again, so a process is named by its start time too. Empty when there is none. */
export function identityOf(pid: number): string {
  const env = { PATH: process.env.PATH, TZ: "UTC", LC_ALL: "C" };
  const { stdout } = spawnSync("ps", ["-o", "stat=,lstart=", "-p", String(pid)], { encoding: "utf8", env });
  const [state = "", ...started] = (stdout ?? "").trim().split(/\s+/);
  return state === "" || state.startsWith("Z") ? "" : `${pid} ${started.join(" ")}`;
}

/** The pid of a shared server that has started and still runs. */
export function runningPid(name: ServerName): number | undefined {
  try {
    const identity = readFileSync(pidFileOf(name), "utf8");
    const pid = Number.parseInt(identity);
    return pid > 0 && identityOf(pid) === identity ? pid : undefined;
  } catch {
    return undefined;
  }
}
