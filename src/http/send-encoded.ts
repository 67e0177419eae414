import type { ServerResponse } from "node:http";
import type { Encoded } from "./route.js";

/** For a hijacked reply. Fastify's own `send` has nothing to add to an encoded answer, and is a large part of its cost. */
export function sendEncoded(response: ServerResponse, { status, contentType, headers, body }: Encoded): void {
  const length = String(Buffer.byteLength(body));
  response.writeHead(status, { "content-type": contentType, "content-length": length, ...headers });
  // `end(body)` would add an empty chunk, and so turn one plain write into a gathered one.
  response.socket?.cork();
  response.write(body);
  response.socket?.uncork();
  response.end();
}
