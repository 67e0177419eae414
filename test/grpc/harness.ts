import { connect } from "node:http2";
import { Client, credentials, Metadata, status } from "@grpc/grpc-js";
import { onTestFinished } from "vitest";
import { HEALTH, SINK } from "../../src/grpc/schema.js";
import { ADD, serve, uriOf } from "../http/harness.js";

export const APPLIED = "COMPLETION_MODE_WAIT_UNTIL_APPLIED";
export const json = (value) => ({ encoding: 1, payload: Buffer.from(JSON.stringify(value)) });
export const at = (key, store?) => ({ address: { uri: uriOf(key, store) } });
export const put = (key, value, store?) => ({ ...at(key, store), put: { mode: 3, document: json(value) } });
export const add = (key, store?) => ({
  ...at(key, store),
  merge: { incomingDocument: json({ n: 1 }), luaProgram: { source: Buffer.from(ADD) } },
});
export const writing = (...operations) => ({ completionMode: APPLIED, operations });

/** A whole Sluice in this process, with gRPC on. */
export async function serveGrpc(settings = {}, duty = {}) {
  const sluice = await serve({ grpc: { port: 0 }, ...settings }, duty);
  return { ...sluice, ...grpcClient(sluice.grpcAddress) };
}

export function grpcClient(address) {
  const client = new Client(address, credentials.createInsecure());
  onTestFinished(() => client.close());

  /** A request that is a Buffer goes as it is. `frames` grows as they come, and `ended` gives the status's name. */
  function start(name, request, { headers = {}, ...options } = {}) {
    const { path, requestSerialize, responseDeserialize } = SINK[name] ?? HEALTH[name];
    const metadata = new Metadata();
    for (const [key, value] of Object.entries(headers)) metadata.set(key, value);
    const encode = (given) => (Buffer.isBuffer(given) ? given : requestSerialize(given));
    const stream = client.makeServerStreamRequest(
      path,
      encode,
      responseDeserialize,
      request,
      metadata,
      options,
    );
    const frames = [];
    stream.on("data", (frame) => frames.push(frame));
    const ended = new Promise((resolve) => {
      stream.on("end", () => resolve({ code: "OK", frames }));
      stream.on("error", ({ code, details }) => resolve({ code: status[code], details, frames }));
    });
    return { frames, ended, cancel: () => stream.cancel() };
  }
  return { start, call: (...args) => start(...args).ended };
}

/** A call on a connection of its own, for clients that misbehave. It sends `message`, but for its last `held` bytes. */
export function rawCall({ grpcAddress }, name, message, held = 0, settings = {}) {
  const session = connect(`http://${grpcAddress}`, { settings }).on("error", () => undefined);
  onTestFinished(() => session.destroy());
  const headers = { ":method": "POST", ":path": SINK[name].path, "content-type": "application/grpc" };
  const stream = session.request(headers).on("error", () => undefined);
  const bytes = SINK[name].requestSerialize(message);
  const head = Buffer.alloc(5);
  head.writeUInt32BE(bytes.length, 1);
  stream[held > 0 ? "write" : "end"](Buffer.concat([head, bytes.subarray(0, bytes.length - held)]));
  return { session, response: new Promise((resolve) => stream.once("response", resolve)) };
}
