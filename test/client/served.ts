import { onTestFinished } from "vitest";
import { type ClientOptions, SluiceClient } from "../../src/client/index.js";
import { ADD, EMBEDDED, serve } from "../http/harness.js";
import { TcpProxy } from "../support/tcp-proxy.js";

export const add = { source: ADD };
export const append = {
  source: "return function(c, i) c = c or { seen = json.array() } c.seen[#c.seen + 1] = i.n return c end",
};
export const LOGGED = { stores: { local: { ...EMBEDDED, log: { driver: "embedded" } } } };

/** A real Sluice, and a client that reaches it through a proxy which notes the path of each request. */
export async function served(options: ClientOptions = {}, settings = {}) {
  const sluice = await serve(settings);
  const proxy = await TcpProxy.start(sluice.port);
  const requests: string[] = [];
  proxy.onRequest = (chunk) =>
    requests.push(...(/^(?:POST|GET) (\S+)/.exec(chunk.toString("latin1"))?.slice(1) ?? []));
  const client = new SluiceClient({ url: `http://${proxy.address}`, retry: { firstDelayMs: 2 }, ...options });
  onTestFinished(async () => {
    client.close();
    await proxy.close();
  });
  return { sluice, proxy, requests, client, items: client.dataset("sink://local/shop/items") };
}

export function rejection(promise: Promise<unknown>) {
  return promise.then(
    () => Promise.reject(new Error("It did not fail")),
    (error) => error,
  );
}
