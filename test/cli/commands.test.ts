import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../scripts/servers/ports.js";
import { formatTable, indentJson } from "../../src/cli/output.js";
import { add, ADD, EMBEDDED, serve, uriOf, writeBody } from "../http/harness.js";
import { runSluice, startSluice } from "../support/sluice-process.js";

async function folderWith(files) {
  const folder = await mkdtemp(join(tmpdir(), "sluice-cli-"));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), text);
  }
  return folder;
}

function expectOneMessage({ code, stdout, stderr }, message) {
  expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
  expect(stderr).toMatch(/^sluice: .*\n$/);
  expect(stderr).toMatch(message);
  expect(stderr).not.toContain("hunter2");
}

describe("sluice serve", () => {
  test("needs no configuration, outlives SIGHUP, exits 0 on SIGTERM and keeps its data", async () => {
    const sluice = await startSluice();
    onTestFinished(() => sluice.stop());
    sluice.signal("SIGHUP");
    for (const completion_mode of ["WAIT_UNTIL_APPLIED", "WAIT_UNTIL_VISIBLE", "RETURN_AFTER_ACCEPTED"]) {
      await sluice.post("/v1/write", writeBody([add("a")], { completion_mode }));
    }
    expectOneMessage(
      await runSluice(["serve", "--port", "0"], { cwd: sluice.folder }),
      /Cannot open the Log of "local"/,
    );
    expect(await sluice.kill("SIGTERM")).toEqual({ code: 0, signal: null });
    const [listening, ...logged] = sluice.output.trim().split("\n");
    expect(listening).toBe(`Sluice is listening on ${sluice.url}`);
    expect(logged.map((line) => JSON.parse(line).msg)).toEqual(
      expect.arrayContaining(["Started", "Draining", "Stopped"]),
    );

    await sluice.start({ config: { logging: { format: "text" } } });
    await sluice.post("/v1/flush", { store: "local" });
    expect((await sluice.get("/v1/documents/local/shop/items/s:a")).body).toEqual({ n: 3 });
    expect(sluice.output).toMatch(/^\[[\d:.]+\] INFO: Started/m);
  });

  test("explains a taken port in one message", async () => {
    const [{ port }, cwd] = await Promise.all([serve(), folderWith({})]);
    expectOneMessage(await runSluice(["serve", "--port", `${port}`], { cwd }), /already in use/);
  });

  test.each([
    (port) => `{ driver: mongodb, timeout: 300ms, uri: "mongodb://me:hunter2@127.0.0.1:${port}/" }`,
    (port) =>
      `{ driver: opensearch, endpoints: ["http://127.0.0.1:${port}"], username: me, password: hunter2 }`,
  ])("explains an unreachable Store in one message, with no password (%#)", async (storage) => {
    const port = await freePort();
    const cwd = await folderWith({ "s.yaml": `stores: { main: { storage: ${storage(port)} } }` });
    const ran = await runSluice(["serve", "--port", "0", "--config", "s.yaml"], { cwd });
    expectOneMessage(ran, new RegExp(`the Store "main".*${port}`));
  });
});

test("sluice config check compiles the programs, and reaches no server", async () => {
  const cwd = await folderWith({
    "good/s.yaml": `programs: .\nstores: { main: { storage: { driver: mongodb, uri: "mongodb://127.0.0.1:${await freePort()}" } } }`,
    "good/add.lua": ADD,
    "bad/s.yaml": "programs: .",
    "bad/broken.lua": "\nreturn function(",
  });
  const check = (file) => runSluice(["config", "check", "--config", file], { cwd });
  const [good, bad, missing] = await Promise.all(["good/s.yaml", "bad/s.yaml", "none.yaml"].map(check));
  expect(good).toMatchObject({ code: 0, stdout: "good/s.yaml is valid. Stores: main. Programs: add.\n" });
  expectOneMessage(bad, /broken\.lua: .*2/);
  expectOneMessage(missing, /none\.yaml: it does not exist/);
});

test("sluice config check reads an output's certificates, as a start does", async () => {
  const config = {
    stores: { main: { ...EMBEDDED, log: { driver: "embedded" } } },
    outputs: {
      out: { topic: "out", brokers: [`127.0.0.1:${await freePort()}`], tls: { ca_file: "no.pem" } },
    },
  };
  const cwd = await folderWith({ "s.yaml": JSON.stringify(config) });
  const checked = await runSluice(["config", "check", "--config", "s.yaml"], { cwd });
  expectOneMessage(checked, /outputs\.out\.tls\.ca_file.*no\.pem/);
});

test("libraries are checked, tested and served", async () => {
  const usesDouble = `return function(_, i) print("n is", i.n) return { n = require("math.double")(i.n) } end`;
  const cwd = await folderWith({
    "good/double.lua": usesDouble,
    "good/lib/math/double.lua": "return function(n) return n * 2 end",
    "incoming.json": '{"n":4}',
    "missing/s.yaml": "programs: .",
    "missing/double.lua": usesDouble,
    "unused/s.yaml": "programs: .",
    "unused/lib/broken.lua": "\nreturn function(",
  });
  const run = (command) => runSluice(command.split(" "), { cwd });
  const [tested, missing, unused] = await Promise.all([
    run("lua test --script good/double.lua --incoming incoming.json"),
    run("config check --config missing/s.yaml"),
    run("config check --config unused/s.yaml"),
  ]);
  expect(tested).toMatchObject({ code: 0, stdout: '{"n":8}\n', stderr: "print: n is\t4\n" });
  expectOneMessage(missing, /double\.lua: .* at line 1, but there is no lib\/math\/double\.lua/);
  expectOneMessage(unused, /does not compile: lib\/broken\.lua:2: /);

  const stores = { local: { ...EMBEDDED, log: { driver: "embedded" } } };
  const sluice = await serve({ programs: join(cwd, "good"), stores });
  for (const completion_mode of ["WAIT_UNTIL_APPLIED", "RETURN_AFTER_ACCEPTED"]) {
    const operations = ["double", "inline"].map((program) => ({
      uri: uriOf(program + completion_mode),
      action: "merge",
      program,
      document: { n: 4 },
    }));
    await sluice.post("/v1/write", { completion_mode, programs: { inline: usesDouble }, operations });
    for (const { uri } of operations) {
      const read = async () =>
        (await sluice.send("GET", `/v1/documents/${uri.slice("sink://".length)}`)).text;
      await expect.poll(read).toBe('{"n":8}');
    }
  }
});

test("sluice get and sluice actors", async () => {
  const sluice = await serve({ http: { tokens: [{ token: "hunter2", scopes: ["read", "write"] }] } });
  const document = '{"big":9007199254740993,"one":1.0}';
  await sluice.send("PUT", "/v1/documents/local/shop/items/s:a%20b", document, {
    authorization: "Bearer hunter2",
  });
  const run = (...args) => runSluice(args, { env: { SLUICE_URL: sluice.url, SLUICE_TOKEN: "hunter2" } });
  const uri = uriOf("a%20b");

  expect(await run("get", uri, "--json")).toMatchObject({ code: 0, stdout: `${document}\n` });
  expect((await run("actors")).stdout).toMatch(
    /^ACTOR +STATE +MAILBOX.*\nsink:\S+a%20b +idle +0 +1 +1 +0 +-\n$/,
  );
  expect((await run("actors", uri, "--document")).stdout).toMatch(/^state +idle$/m);
  expectOneMessage(await run("get", uriOf("b")), /no document/);
  expectOneMessage(await run("actors", "--token", "wrong"), /HTTP 401.*--token/);
  expectOneMessage(await run("actors", "--url", `http://127.0.0.1:${await freePort()}`), /Is Sluice running/);
});

test("a command takes no other server's 200 for success, and says which processes an answer lacks", async () => {
  const lacking = { partitions: [], unreachable: [{ process: "http://worker-1", reason: "it is down" }] };
  const server = createServer((request, response) => {
    if (request.method === "POST") response.end("<p>Welcome</p>");
    else response.setHeader("content-type", "application/json").end(JSON.stringify(lacking));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${server.address().port}`;
  expectOneMessage(await runSluice(["flush", "local", "--url", url]), /is not Sluice/);
  expect((await runSluice(["partition", "list", "--url", url])).stderr).toMatch(/worker-1 is left out/);
});

test("output keeps digits, and lets no text drive the terminal", () => {
  expect(indentJson('{"a":[9007199254740993,1.0,{}],"b":"x\\",{:\u009b"}')).toBe(
    '{\n  "a": [\n    9007199254740993,\n    1.0,\n    {}\n  ],\n  "b": "x\\",{:\\u009b"\n}',
  );
  expect(
    formatTable(
      ["NAME", "COUNT"],
      [
        ["\u001b[2J", 7],
        [undefined, 12],
      ],
    ),
  ).toBe("NAME       COUNT\n\\u001b[2J      7\n-             12");
});
