import { once } from "node:events";
import { connect, createServer } from "node:net";
import { afterEach, beforeEach, expect, it } from "vitest";
import { TcpProxy } from "./tcp-proxy.js";

let received;
let server;
let proxy;

beforeEach(async () => {
  received = [];
  server = createServer((socket) => {
    socket.on("error", () => undefined);
    socket.on("data", (chunk) => received.push(String(chunk)) && socket.write(chunk));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  proxy = await TcpProxy.start(server.address().port);
});

afterEach(async () => {
  await proxy.close();
  server.close();
});

/** The echo, or undefined when the connection is cut first. */
function ask(text) {
  return new Promise((resolve) => {
    const socket = connect(proxy.port, "127.0.0.1").on("error", () => undefined);
    socket.on("data", (chunk) => resolve(String(chunk))).on("close", () => resolve(undefined));
    socket.write(text);
  });
}

it("cuts the reply of the matching request only, after the server has had it", async () => {
  void proxy.cutReply("commit");
  expect([await ask("read"), await ask("commit"), await ask("commit")]).toEqual([
    "read",
    undefined,
    "commit",
  ]);
  expect(received).toEqual(["read", "commit", "commit"]);
});

it("cuts a request before the server has it", async () => {
  void proxy.cutRequest("commit");
  expect([await ask("commit"), await ask("read")]).toEqual([undefined, "read"]);
  expect(received).toEqual(["read"]);
});

it("lets others overtake a held request", async () => {
  const hold = proxy.holdRequest("first");
  const first = ask("first");
  await hold.reached;
  await ask("second");
  hold.release();
  expect(await first).toBe("first");
  expect(received).toEqual(["second", "first"]);
});

it("refuses until told to accept", async () => {
  proxy.refuse();
  expect(await ask("one")).toBeUndefined();
  proxy.accept();
  expect(await ask("two")).toBe("two");
});
