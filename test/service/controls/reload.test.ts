import { hash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { EMBEDDED, flush, folderWith, lettersOf } from "../../actors/stream-rig.js";
import { at, serveGrpc } from "../../grpc/harness.js";
import { ADD, serve, stall, statuses, uriOf } from "../../http/harness.js";
import { createCertificates } from "../../support/certificates.js";
import { runSluice } from "../../support/sluice-process.js";
import { gatewayTo, ORDERS, poll, withOrders } from "./rig.js";

/** Counts its runs under its own name, so that a document shows which version made each. */
const counter = (field) => `return function(c) c = c or {} c.${field} = (c.${field} or 0) + 1 return c end`;
const merge = (program) => ({ uri: uriOf("a"), action: "merge", program, document: {} });
const run = (sluice, program, more = {}) => sluice.write([merge(program)], { programs: {}, ...more });
const as = (token) => ({ authorization: `Bearer ${token}` });
const tokens = (...names) => names.map((token) => ({ token, scopes: ["read", "write", "admin"] }));

function programsWith(files) {
  const folder = folderWith(files);
  mkdirSync(join(folder, "lib"));
  return { folder, edit: (name, text) => writeFileSync(join(folder, name), text) };
}

test("requests, accepted writes and a source's records each run once, across many reloads", async () => {
  const { folder, edit } = programsWith({ "add.lua": counter("v0") });
  const sluice = await withOrders({ programs: folder });
  let rounds = 0;
  let reloading = true;
  const load = (async () => {
    for (; reloading; rounds++) {
      const [direct, logged] = await Promise.all([
        run(sluice, "add"),
        run(sluice, "add", { completion_mode: "RETURN_AFTER_ACCEPTED" }),
        sluice.order("a", 1, 1, 1),
      ]);
      expect([...statuses(direct), ...statuses(logged)]).toEqual(["APPLIED", "ACCEPTED"]);
    }
  })();
  const totals = async () => (await sluice.get("/v1/documents/local/totals/s:a")).body;
  for (let version = 1; version <= 5; version++) {
    edit("add.lua", counter(`v${version}`));
    expect((await sluice.post("/v1/reload")).body.changed).toEqual([
      { kind: "program", name: "add", hash: hash("sha256", counter(`v${version}`)) },
      { kind: "source", name: "orders", hash: expect.any(String) },
    ]);
    await poll(totals).toHaveProperty(`v${version}`);
  }
  reloading = false;
  await load;
  await Promise.all([flush(sluice), sluice.caughtUp()]);
  const sum = (document) => Object.values(document).reduce((a, b) => a + b);
  const [{ document }] = await sluice.read(uriOf("a"));
  expect([sum(document), sum(await totals())]).toEqual([2 * rounds, 3 * rounds]);
  expect(document).toHaveProperty("v5");
});

test("a record in flight keeps its address, and those behind it get the new one", async () => {
  const sources = { orders: ORDERS };
  const sluice = await withOrders({ sources });
  const { reached, release } = stall(sluice);
  await sluice.order("a", 1);
  await reached;
  sources.orders = { ...ORDERS, uri: "sink://local/later/s:{key}", where: "record.value.n < 100" };
  expect((await sluice.post("/v1/reload")).status).toBe(200);
  await sluice.order("a", 2, 400);
  release();
  await sluice.caughtUp();
  const both = async () => [
    await sluice.total("a"),
    (await sluice.get("/v1/documents/local/later/s:a")).body.n,
  ];
  expect(await both()).toEqual([1, 2]);
  const { edges } = (await sluice.get("/v1/pipeline")).body;
  const written = edges.filter(({ from }) => from.startsWith("program:")).map(({ to }) => to);
  expect(written).toEqual(["collection:sink://local/later"]);
  expect(await lettersOf(sluice)).toEqual([]);
});

test("a changed library reaches a route's programs and a request's own", async () => {
  const uses = "local step = require 'step' return function(c) return { n = (c and c.n or 0) + step } end";
  const { folder, edit } = programsWith({
    "add.lua": uses,
    "split.lua": `return function(_, out) out.send{ uri = "sink://local/totals/s:a", program = "add", document = { n = 0 } } end`,
  });
  edit("lib/step.lua", "return 1");
  const sluice = await withOrders({
    programs: folder,
    sources: { orders: { topic: "orders", store: "local", route: "split" } },
  });
  await sluice.order("a", 0);
  await poll(() => sluice.total("a")).toBe(1);
  edit("lib/step.lua", "return 10");
  await sluice.post("/v1/reload");
  await sluice.order("a", 0);
  await poll(() => sluice.total("a")).toBe(11);
  await run(sluice, "own", { programs: { own: uses } });
  expect(await sluice.read(uriOf("a"))).toMatchObject([{ document: { n: 10 } }]);
});

test("whatever is wrong keeps the whole old set, and says why", async () => {
  const { folder, edit } = programsWith({ "add.lua": ADD, "count.lua": counter("old") });
  edit("lib/keep.lua", "return true");
  const good = {
    stores: { local: EMBEDDED },
    programs: folder,
    sources: { orders: ORDERS },
    feeds: { items: { from: "sink://local/other", topic: "items", where: "require 'keep'" } },
  };
  const settings = { ...good };
  const sluice = await serve(settings);
  const { body: before } = await sluice.get("/v1/programs");
  edit("count.lua", counter("new"));
  const cases = [
    [() => edit("add.lua", "return function(\n\n!"), /add\.lua.*3/],
    [() => rmSync(join(folder, "add.lua")), /sources\.orders\.program.* no add\.lua/],
    [() => edit("lib/keep.lua", "return false"), /feeds\.items requires a library/],
    [() => (settings.sources = { orders: { ...ORDERS, urii: "" } }), /line \d+: unknown key "urii"/],
    [
      () => (settings.sources = { orders: { ...ORDERS, topic: "t" }, more: ORDERS }),
      /restart: sources\.orders\.topic, sources\.more\./,
    ],
    [() => (settings.http = { tokens: tokens("new") }), /restart: http\.tokens\./],
  ];
  for (const [spoil, reason] of cases) {
    spoil();
    const { status, body } = await sluice.post("/v1/reload");
    expect([status, body.detail]).toEqual([400, expect.stringMatching(reason)]);
    expect((await sluice.get("/v1/programs")).body).toEqual({
      ...before,
      loads: [{ ...before.loads[0], refused: body.detail }],
    });
    await run(sluice, "count");
    edit("add.lua", ADD);
    edit("lib/keep.lua", "return true");
    Object.assign(settings, good, { http: {} });
  }
  expect((await sluice.post("/v1/reload")).status).toBe(200);
  await run(sluice, "count");
  expect(await sluice.read(uriOf("a"))).toMatchObject([{ document: { old: cases.length, new: 1 } }]);
});

test("tokens change for HTTP and gRPC, and a gateway's own changes with its engine's", async () => {
  const http = { tokens: tokens("old") };
  const engine = await serveGrpc({ http });
  const own = { token: "old" };
  const gateway = await gatewayTo(engine, { gateway: own });
  http.tokens = tokens("new");
  own.token = "new";
  expect((await gateway.post("/v1/reload")).status).toBe(200);
  const tried = async (token) => [
    (await engine.get("/v1/programs", as(token))).status,
    (await engine.call("Read", { operations: [at("a")] }, { headers: as(token) })).code,
  ];
  expect([await tried("old"), await tried("new")]).toEqual([
    [401, "UNAUTHENTICATED"],
    [200, "OK"],
  ]);
  expect(await gateway.read(uriOf("a"))).toEqual([{ status: "NOT_FOUND" }]);
});

test("new connections to either port get the new certificate, and open ones stay", async () => {
  const [first, second] = [createCertificates(), createCertificates()];
  onTestFinished(() => [first, second].forEach(({ remove }) => remove()));
  const tls = { cert_file: first.certFile, key_file: first.keyFile };
  const sluice = await serve({ http: { tls }, grpc: { port: 0 } });
  const trusting = ({ ca }) =>
    Promise.all(
      [
        [sluice.port, "http/1.1"],
        [Number(sluice.grpcAddress.split(":")[1]), "h2"],
      ].map(async ([port, protocol]) => {
        const socket = connect({ host: "127.0.0.1", port, ca, ALPNProtocols: [protocol] });
        onTestFinished(() => void socket.destroy());
        await once(socket, "secureConnect");
        return socket;
      }),
    );
  const { reloader } = sluice.services;
  tls.cert_file = second.certFile;
  expect((await reloader.reload()).message).toMatch(/http\.tls: the certificate and key cannot be used/);
  const open = await trusting(first);
  tls.key_file = second.keyFile;
  expect(await reloader.reload()).toEqual({ changed: [] });
  const renewed = await trusting(second);
  expect(renewed.map(({ alpnProtocol }) => alpnProtocol)).toEqual(["http/1.1", "h2"]);
  open[0].write("GET /livez HTTP/1.1\r\nhost: localhost\r\n\r\n");
  expect(String(await once(open[0], "data"))).toMatch(/^HTTP\/1.1 200/);
  for (const socket of [...open, ...renewed]) socket.destroy();
});

test("through a gateway the commands name the process that refused, and what each runs", async () => {
  const folders = [0, 1].map(() => programsWith({ "add.lua": ADD }));
  const urls = await Promise.all(folders.map(async ({ folder }) => (await serve({ programs: folder })).url));
  const { url } = await serve({ stores: { local: { engines: urls } } }, { role: "gateway" });
  folders[0].edit("add.lua", counter("n"));
  folders[1].edit("add.lua", "!");
  const reloaded = await runSluice(["reload", "--url", url]);
  expect([reloaded.code, reloaded.stderr]).toEqual([
    1,
    expect.stringMatching(`1 of 2 .*\n${urls[1]}: .*add.lua`),
  ]);
  const { stdout } = await runSluice(["programs", "--url", url]);
  for (const [index, text] of [counter("n"), ADD].entries())
    expect(stdout).toContain(`add   ${hash("sha256", text).slice(0, 12)}  ${urls[index]}`);
  expect(stdout).toMatch(`${urls[1]} loaded at`);
});
