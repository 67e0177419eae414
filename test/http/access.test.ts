import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { get } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { Access } from "../../src/http/access.js";
import { ROUTES } from "../../src/http/routes.js";
import { Tokens } from "../../src/service/tokens.js";
import { createCertificates } from "../support/certificates.js";
import { add, ADD, serve, statuses, uriOf } from "./harness.js";

const bearer = (token) => ({ authorization: `Bearer ${token}` });

describe("on loopback", () => {
  test("a foreign Host or Origin is refused, and writes nothing", async () => {
    const sluice = await serve({ http: { allowed_hosts: ["sluice.test"] } });
    const own = `127.0.0.1:${sluice.port}`;
    const cases = [
      [{ host: own }, 200],
      [{ host: "LOCALHOST:9" }, 200],
      [{ host: "[::1]:9" }, 200],
      [{ host: "sluice.test", origin: "https://sluice.test" }, 200],
      [{ origin: `http://${own}` }, 200],
      [{ host: "other.test" }, 403],
      [{ host: "127.0.0.1.other.test" }, 403],
      [{ host: "localhost:80@other.test" }, 403],
      [{ origin: "http://other.test" }, 403],
      [{ origin: "http://127.0.0.1:1" }, 403],
      [{ origin: "null" }, 403],
    ];
    for (const [headers, status] of cases) {
      expect([headers, (await sluice.write([add("a")], {}, headers)).status]).toEqual([headers, status]);
    }
    expect(await sluice.read(uriOf("a"))).toMatchObject([{ document: { n: 5 } }]);
    expect((await sluice.get("/v1/nothing", { host: "other.test" })).status).toBe(403);
  });
});

test("beyond loopback any Host is taken, and a foreign Origin only with a token", () => {
  const open = new Access({ host: "0.0.0.0", allowedHosts: [] }, new Tokens([]));
  expect(open.refusal({ host: "sluice.test" }, "write")).toBeUndefined();
  expect(open.refusal({ host: "sluice.test", origin: "http://other.test" }, "write")?.status).toBe(403);
  const closed = new Access(
    { host: "0.0.0.0", allowedHosts: [] },
    new Tokens([{ token: "t", scopes: ["write"] }]),
  );
  expect(
    closed.refusal({ host: "sluice.test", origin: "http://other.test", ...bearer("t") }, "write"),
  ).toBeUndefined();
});

test("with tokens, every route but the public ones needs one with its scope", async () => {
  const scopes = ["read", "write", "admin"];
  const sluice = await serve({
    http: { tokens: scopes.map((scope) => ({ token: `secret-${scope}`, scopes: [scope] })) },
  });
  const open = ROUTES.filter(({ scope }) => scope === "public").map(({ path }) => path);
  expect(open).toEqual(expect.arrayContaining(["/livez", "/readyz"]));
  expect(open.filter((path) => /^\/(v1|metrics|openapi)/.test(path))).toEqual([]);

  for (const { method, path, scope } of ROUTES.filter((route) => route.scope !== "public")) {
    const ask = (headers) => sluice.send(method, path.replace(/:\w+|\*/g, "local"), undefined, headers);
    for (const headers of [
      {},
      bearer("secret-"),
      bearer(`secret-${scope}x`),
      { authorization: `secret-${scope}` },
    ]) {
      const answer = await ask(headers);
      expect([path, answer.status, answer.headers["www-authenticate"]]).toEqual([path, 401, "Bearer"]);
      expect(answer.text).not.toContain("secret");
    }
    for (const held of scopes) {
      const { status } = await ask(bearer(`secret-${held}`));
      expect([path, held, status === 403, status === 401]).toEqual([path, held, held !== scope, false]);
    }
  }
  expect((await sluice.get("/readyz")).status).toBe(200);
  expect((await sluice.get("/v1/nothing")).status).toBe(401);
  expect(JSON.stringify(sluice.logged)).not.toContain("secret");
});

test("serves TLS", async () => {
  const certificates = await createCertificates();
  onTestFinished(() => certificates.remove());
  const sluice = await serve({
    http: { tls: { cert_file: certificates.certFile, key_file: certificates.keyFile } },
  });
  const status = await new Promise((resolve, reject) => {
    get(`${sluice.url}/livez`, { ca: certificates.ca }, (answer) => resolve(answer.resume().statusCode)).on(
      "error",
      reject,
    );
  });
  expect(status).toBe(200);
  await expect(sluice.get("/livez")).rejects.toThrow();
});

test("with inline_programs off, only configured programs run", async () => {
  const folder = await mkdtemp(join(tmpdir(), "sluice-programs-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, "add.lua"), ADD);
  const sluice = await serve({ programs: folder, lua: { inline_programs: false } });
  expect((await sluice.write([add("a")])).body.results[0].failure.message).toMatch(
    /configured programs only/,
  );
  expect(statuses(await sluice.write([add("a")], { programs: undefined }))).toEqual(["APPLIED"]);
});
