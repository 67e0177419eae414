import { execFileSync } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { cp, mkdir, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import http from "node:http";
import https from "node:https";
import { basename, dirname, join } from "node:path";
import { installElasticsearch, installOpenSearch, requireTool, run } from "./install.js";
import { freePort, LOOPBACK } from "./ports.js";
import {
  asUnprivileged,
  Deployment,
  isRoot,
  NOBODY,
  runFolder,
  type ServerCertificate,
  type SharedPlace,
} from "./server-process.js";

export interface SearchOptions {
  /** Node settings over the defaults, such as `{ "http.max_content_length": "1mb" }`. */
  readonly settings?: Record<string, string | number | boolean>;
  /** More files for the config folder, such as `roles.yml`. */
  readonly files?: Record<string, string>;
  readonly shared?: SharedPlace;
}

export interface ElasticsearchOptions extends SearchOptions {
  readonly major?: 8 | 9;
  /** Turns on TLS, and basic authentication for the user `elastic`. */
  readonly security?: { readonly tls: ServerCertificate; readonly password: string };
}

interface Distribution {
  readonly name: "opensearch" | "elasticsearch";
  readonly variablePrefix: "OPENSEARCH" | "ES";
  readonly home: string;
  readonly javaHome: string;
}

export async function launchOpenSearch(options: SearchOptions = {}) {
  const prefix = await reachableCopy(await installOpenSearch());
  const home = join(prefix, "libexec", "opensearch");
  for (const folder of ["plugins", "extensions"]) await mkdir(join(home, folder), { recursive: true });
  const javaHome = join(prefix, "lib", "jvm");
  return launchNode({ name: "opensearch", variablePrefix: "OPENSEARCH", home, javaHome }, options);
}

export async function launchElasticsearch(options: ElasticsearchOptions = {}) {
  const { major = 8 } = options;
  // Version 9 needs Java 21, which the machine may lack. OpenSearch comes with a JDK that is new enough.
  const javaHome =
    major === 9
      ? join(await reachableCopy(await installOpenSearch()), "lib", "jvm")
      : process.env.JAVA_HOME || dirname(dirname(realpathSync(requireTool("java"))));
  const home = await reachableCopy(await installElasticsearch(major));
  const settings = {
    "xpack.security.enabled": options.security !== undefined,
    ...(options.security && {
      "xpack.security.autoconfiguration.enabled": false,
      "xpack.security.http.ssl.enabled": true,
      "xpack.security.http.ssl.key": "server.key",
      "xpack.security.http.ssl.certificate": "server.crt",
    }),
    ...options.settings,
  };
  return launchNode(
    { name: "elasticsearch", variablePrefix: "ES", home, javaHome },
    { ...options, settings },
  );
}

function launchNode(
  { name, variablePrefix, home, javaHome }: Distribution,
  { settings, files = {}, security, shared, major }: ElasticsearchOptions,
) {
  return Deployment.launch(name, shared, async (deployment) => {
    const { folder } = deployment;
    const port = shared?.port ?? (await freePort());
    const config = join(folder, "config");
    await cp(join(home, "config"), config, { recursive: true });
    await mkdir(join(folder, "tmp"));
    const all = {
      "discovery.type": "single-node",
      "network.host": LOOPBACK,
      "http.port": port,
      "transport.port": await freePort(),
      "path.data": join(folder, "data"),
      "path.logs": join(folder, "logs"),
      // A developer's nearly full disk would otherwise block every index.
      "cluster.routing.allocation.disk.threshold_enabled": false,
      ...settings,
    };
    // JSON is YAML.
    await writeFile(join(config, `${name}.yml`), JSON.stringify(all, null, 2));
    const heap = process.env.SLUICE_SEARCH_HEAP ?? "1g";
    // Version 9 serves only a few tests, so a quick start matters more there than speed.
    const jvm =
      shared && major !== 9
        ? [`-Xms${heap}`, `-Xmx${heap}`]
        : ["-Xms512m", "-Xmx512m", "-XX:TieredStopAtLevel=1"];
    // The stock options write GC logs into the distribution.
    await writeFile(join(config, "jvm.options"), [...jvm, ...(await stockJvmOptions(home))].join("\n"));
    for (const [file, text] of Object.entries(files)) await writeFile(join(config, file), text);
    if (security) {
      await writeFile(join(config, "server.key"), security.tls.key);
      await writeFile(join(config, "server.crt"), security.tls.cert);
    }
    if (isRoot) await run("chown", ["-R", `${NOBODY}:${NOBODY}`, folder]);

    const env = {
      [`${variablePrefix}_JAVA_HOME`]: javaHome,
      [`${variablePrefix}_PATH_CONF`]: config,
      [`${variablePrefix}_TMPDIR`]: join(folder, "tmp"),
    };
    if (security) {
      const keystore = join(home, "bin", `${name}-keystore`);
      const command = asUnprivileged(keystore, ["add", "--stdin", "--force", "bootstrap.password"]);
      execFileSync(...command, { input: security.password, cwd: folder, env: { ...process.env, ...env } });
    }

    const endpoint = `${security ? "https" : "http"}://${LOOPBACK}:${port}`;
    const server = deployment.add({
      name,
      program: join(home, "bin", name),
      args: [],
      env,
      unprivileged: true,
      isReady: () => isHealthy(endpoint, security),
    });
    await server.start();
    return { endpoint, port, process: server };
  });
}

async function stockJvmOptions(home: string): Promise<string[]> {
  const lines = (await readFile(join(home, "config", "jvm.options"), "utf8")).split("\n");
  const absolute = lines.map((line) => line.replace("-javaagent:", `-javaagent:${home}/`));
  return absolute.filter((line) => !/^-Xm[sx]|gc\.log/.test(line));
}

function isHealthy(endpoint: string, security: ElasticsearchOptions["security"]): Promise<boolean> {
  return new Promise((resolve) => {
    const options = {
      agent: false,
      ...(security && { ca: security.tls.ca, auth: `elastic:${security.password}` }),
    };
    const url = `${endpoint}/_cluster/health?wait_for_status=yellow&timeout=1s`;
    (security ? https : http)
      .get(url, options, (reply) => resolve(reply.resume().statusCode === 200))
      .on("error", () => resolve(false));
  });
}

/** Both servers refuse to run as root, and `nobody` cannot read root's cache. So root runs a copy. */
async function reachableCopy(source: string): Promise<string> {
  if (!isRoot) return source;
  const copy = join(runFolder, "distributions", basename(source));
  if (existsSync(copy)) return copy;
  await mkdir(dirname(copy), { recursive: true });
  const partial = await mkdtemp(`${copy}-`);
  // Hard links cost nothing, but do not cross file systems.
  await run("cp", ["-alT", source, partial]).catch(() => run("cp", ["-aT", source, partial]));
  await rename(partial, copy).catch(() => rm(partial, { recursive: true }));
  return copy;
}
