import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { onTestFinished } from "vitest";

export function framed(id, bytes) {
  const head = Buffer.alloc(5);
  head.writeUInt32BE(id, 1);
  return Buffer.concat([head, bytes]);
}

/** Stands in for a schema registry. With `status` it answers only that, and with "silent" not at all. */
export async function startRegistry(answers, tls?) {
  const registry = { answers, status: undefined, requests: [], url: "" };
  const answer = (request, response) => {
    registry.requests.push(request);
    if (registry.status === "silent") return;
    const found = answers[request.url] ?? answers[request.url.split("?")[0]];
    response.writeHead(registry.status ?? (found ? 200 : 404));
    response.end(registry.status ? "<html>" : JSON.stringify(found ?? { error_code: 40403 }));
  };
  const server = tls ? createTlsServer(tls, answer) : createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  registry.url = `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`;
  return registry;
}
