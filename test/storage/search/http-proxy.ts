import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { Cluster } from "./search-fixtures.js";

export interface Seen {
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

export interface Answer {
  readonly status: number;
  readonly text: string;
}

type Forward = (body?: string) => Promise<Answer>;

/** A reverse proxy in front of a real server. `intercept` may change a request or answer it itself. */
export async function startHttpProxy(cluster: Cluster) {
  let stopping = false;
  const proxy = {
    endpoint: "",
    seen: [] as Seen[],
    intercept: undefined as ((request: Seen, forward: Forward) => Answer | Promise<Answer>) | undefined,
    /** Like a node that shuts down cleanly: it answers what it has, and takes no new connection. */
    stopAfterNextReply: () => void (stopping = true),
    /** The ids of each bulk so far, less Sluice's probes and its own rows. */
    bulks: () =>
      proxy.seen
        .filter((request) => isBulk(request) && !request.url.includes("~sluice~"))
        .map(({ body }) => [...body.matchAll(/^\{"\w+":\{"_id":"([^"]*)"/gm)].map((match) => match[1]!))
        .filter((ids) => ids[0] !== "~sink~probe"),
  };
  const server = createServer((incoming, response) => {
    if (stopping) {
      response.setHeader("connection", "close");
      server.close();
    }
    const answer = async () => {
      const request = { url: incoming.url!, headers: incoming.headers, body: await text(incoming) };
      proxy.seen.push(request);
      const forward: Forward = (body = request.body) =>
        cluster.call(incoming.method!, request.url, body || undefined);
      return proxy.intercept ? proxy.intercept(request, forward) : forward();
    };
    answer().then(
      (reply) => response.writeHead(reply.status, { "content-type": "application/json" }).end(reply.text),
      () => response.destroy(),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  proxy.endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  cluster.later(() => server.close().closeAllConnections());
  return proxy;
}

export function isBulk(request: Seen): boolean {
  return request.url.includes("/_bulk");
}

/** Keeps one item of a bulk of puts from the server, and answers for it as an overloaded shard does. */
export async function rejectItem(request: Seen, forward: Forward, id: string): Promise<Answer> {
  const lines = request.body.split("\n");
  const at = lines.findIndex((line) => line.includes(`{"_id":"${id}"`));
  const action = Object.keys(JSON.parse(lines.splice(at, 2)[0]!))[0]!;
  const reply = lines.length > 1 ? JSON.parse((await forward(lines.join("\n"))).text) : { items: [] };
  const error = {
    type: "es_rejected_execution_exception",
    reason: "rejected execution of primary operation",
  };
  reply.items.splice(at / 2, 0, { [action]: { _id: id, status: 429, error } });
  return { status: 200, text: JSON.stringify({ ...reply, errors: true }) };
}
