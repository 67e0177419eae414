import { mkdtemp, rm } from "node:fs/promises";
import { request } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { stringify } from "yaml";
import { parseConfig } from "../../src/config/load.js";
import { startSluice } from "../../src/cli/sluice.js";
import { testEnvironment } from "../support/environment.js";

export const ADD = "return function(c, i) c = c or {} c.n = (c.n or 0) + i.n return c end";
export const EMBEDDED = { storage: { driver: "embedded" } };

// The heap is the test runner's, and also holds every Sluice that an earlier test started.
const SHARED_HEAP = { high_watermark: "4GiB" };

/** A whole Sluice inside this process, on a free port, stopped when the test ends. By default its Store has no Log. */
export async function serve(settings = {}, duty = {}) {
  const folder = await mkdtemp(join(tmpdir(), "sluice-http-"));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  const read = () => {
    const yaml = stringify({
      stores: { local: EMBEDDED },
      memory: SHARED_HEAP,
      ...settings,
      http: { port: 0, ...settings.http },
    });
    return parseConfig(yaml, join(folder, "sluice.yaml"), { dataDirectory: folder });
  };
  const environment = testEnvironment();
  const sluice = await startSluice(read(), { role: "all", stores: [], ...duty }, environment);
  // So a test edits its configuration by changing `settings`.
  sluice.services.reloader.reread = read;
  onTestFinished(async () => void (await sluice.stop()));
  return {
    ...sluice,
    ...clientOf(sluice.url),
    logged: environment.logged,
    port: Number(new URL(sluice.url).port),
  };
}

/** Sends paths and headers exactly as given, which `fetch` does not. */
export function clientOf(url) {
  const { hostname, port } = new URL(url);
  const send = (method, path, body?, headers = {}) =>
    new Promise((resolve, reject) => {
      const raw = body === undefined || typeof body === "string" || Buffer.isBuffer(body);
      const typed = body === undefined ? headers : { "content-type": "application/json", ...headers };
      request({ hostname, port, method, path, headers: typed }, async (response) => {
        const bytes = Buffer.concat(await response.toArray());
        const text = bytes.toString();
        const json =
          text && response.headers["content-type"]?.includes("json") ? JSON.parse(text) : undefined;
        resolve({ status: response.statusCode, headers: response.headers, bytes, text, body: json });
      })
        .on("error", reject)
        .end(raw ? body : JSON.stringify(body));
    });
  const post = (path, body, headers?) => send("POST", path, body, headers);
  return {
    send,
    post,
    get: (path, headers?) => send("GET", path, undefined, headers),
    write: (operations, more = {}, headers?) => post("/v1/write", writeBody(operations, more), headers),
    read: async (...uris) => (await post("/v1/read", { uris })).body.results,
  };
}

export function writeBody(operations, more = {}) {
  return { completion_mode: "WAIT_UNTIL_APPLIED", programs: { add: ADD }, operations, ...more };
}

export const uriOf = (key, store = "local") => `sink://${store}/shop/items/s:${key}`;
export const add = (key, store?) => ({
  uri: uriOf(key, store),
  action: "merge",
  program: "add",
  document: { n: 1 },
});
export const upsert = (key, document, store?) => ({ uri: uriOf(key, store), action: "upsert", document });
export const statuses = (answer) => answer.body.results.map(({ status }) => status);

/** Holds a Store's calls of one kind until `release`, or the test's end. */
export function stall(sluice, method = "commit", name = "local") {
  const { store } = sluice.services.stores.get(name).actor;
  const original = store[method].bind(store);
  let release, reach;
  const released = new Promise((resolve) => (release = resolve));
  const reached = new Promise((resolve) => (reach = resolve));
  vi.spyOn(store, method).mockImplementation(async (...args) => {
    reach();
    await released;
    return original(...args);
  });
  onTestFinished(() => release());
  return { reached, release };
}

/** A bare connection, for clients that misbehave. `closed` gives all that the server sent. */
export function rawClient(port, first = "") {
  const socket = connect(port, "127.0.0.1");
  const client = {
    socket,
    received: "",
    closed: new Promise((resolve) => socket.once("close", () => resolve(client.received))),
  };
  socket.on("data", (chunk) => (client.received += chunk)).on("error", () => undefined);
  socket.write(first);
  onTestFinished(() => void socket.destroy());
  return client;
}

export function postHead(path, bytes) {
  return `POST ${path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: ${bytes}\r\n\r\n`;
}

export async function metric(sluice, series) {
  const line = (await sluice.get("/metrics")).text.split("\n").find((text) => text.startsWith(`${series} `));
  return line === undefined ? undefined : Number(line.slice(series.length));
}
