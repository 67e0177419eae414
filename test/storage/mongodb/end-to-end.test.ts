import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  BSON,
  Binary,
  BSONRegExp,
  Code,
  Decimal128,
  Double,
  Int32,
  Long,
  MaxKey,
  ObjectId,
  Timestamp,
} from "mongodb";
import { describe, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../../scripts/servers/ports.js";
import { clientOf, serve, statuses } from "../../http/harness.js";
import { describeOn, servers } from "../../support/servers.js";
import { runSluice, startSluice } from "../../support/sluice-process.js";
import { TcpProxy } from "../../support/tcp-proxy.js";
import { mongoFixture } from "./mongo-fixtures.js";

const MIB = 1024 * 1024;
const UPDATE = "\x02update\0";
const PATIENT = { limits: { request_timeout: "60s" } };
const TOUCH = "return function(c) c.touched = true return c end";

for (const server of ["mongodb8", "mongodb7"] as const) {
  describeOn([server], `Sluice on ${server}`, () => {
    const mongo = mongoFixture(() => servers[server].uri);
    const { collection } = mongo;
    const uri = (key: string) => mongo.key(key).uri;
    const add = (key: string) => ({ uri: uri(key), action: "merge", program: "add", document: { n: 1 } });
    const upsert = (key: string, document: object) => ({ uri: uri(key), action: "upsert", document });
    const stored = (_id: string) => collection().findOne({ _id }, { projection: { _id: 0, __sink: 0 } });
    const configFor = (mongoUri: string, settings: object = PATIENT) => ({
      stores: {
        test: {
          storage: {
            driver: "mongodb",
            uri: mongoUri,
            internal_database: mongo.internalDatabase,
            timeout: "60s",
          },
        },
      },
      ...settings,
    });
    const direct = () => serve(configFor(servers[server].uri));

    async function proxied(settings?: object) {
      const proxy = await TcpProxy.start(servers[server].port);
      onTestFinished(() => proxy.close());
      return {
        proxy,
        sluice: await serve(configFor(`mongodb://${proxy.address}/?directConnection=true`, settings)),
      };
    }

    test("two processes make 500 increments each on the same documents, and none is lost or doubled", async () => {
      const keys = Array.from({ length: 10 }, (_, n) => `s:k${n}`);
      const child = await startSluice({ config: configFor(servers[server].uri) });
      onTestFinished(() => child.stop());
      const increment = async (sluice: ReturnType<typeof clientOf>, times: number) => {
        for (let round = 0; round < times; round++) {
          for (let pending = keys; pending.length > 0;) {
            const { results } = (await sluice.write(pending.map(add))).body;
            for (const { failure } of results)
              if (failure) expect(failure).toMatchObject({ code: "CONFLICT", retryable: true });
            pending = pending.filter((_, n) => results[n].status !== "APPLIED");
          }
        }
      };
      const processes = [clientOf(child.url), await direct()];
      await Promise.all(
        processes.flatMap((sluice) => Array.from({ length: 20 }, () => increment(sluice, 25))),
      );
      expect((await collection().find().toArray()).map(({ n }) => n)).toEqual(keys.map(() => 1000));
    });

    test("of two Puts the second wins, though the first one's call is delayed", async () => {
      const { proxy, sluice } = await proxied();
      const held = proxy.holdRequest(UPDATE);
      const first = sluice.write([upsert("s:a", { v: 1 })]);
      await held.reached;
      const second = sluice.write([upsert("s:a", { v: 2 })]);
      const inspect = `/v1/actors/address?uri=${encodeURIComponent(uri("s:a"))}`;
      await expect.poll(async () => (await sluice.get(inspect)).body.mailbox).toBe(2);
      expect(statuses(await sluice.write([upsert("s:other", {})]))).toEqual(["APPLIED"]);
      held.release();
      expect([statuses(await first), statuses(await second)]).toEqual([["APPLIED"], ["APPLIED"]]);
      expect(await stored("a")).toEqual({ v: 2 });
    });

    test("an outside update between two Merges, and one during a commit, are both kept", async () => {
      const { proxy, sluice } = await proxied();
      await sluice.write([add("s:a")]);
      await collection().updateOne({ _id: "a" }, { $set: { between: true } });
      await sluice.write([add("s:a")]);
      const held = proxy.holdRequest(UPDATE);
      const third = sluice.write([add("s:a")]);
      await held.reached;
      await collection().updateOne({ _id: "a" }, { $inc: { n: 100 } });
      held.release();
      expect(statuses(await third)).toEqual(["APPLIED"]);
      expect(await stored("a")).toEqual({ n: 103, between: true });
    });

    test.each([
      ["a Merge that creates", "\x02insert\0", "cutReply", () => [add("s:new")], { a: 1, new: 1 }],
      ["a Merge", UPDATE, "cutReply", () => [add("s:a")], { a: 2 }],
      ["a Merge that never arrived", UPDATE, "cutRequest", () => [add("s:a")], { a: 2 }],
      ["an Upsert", UPDATE, "cutReply", () => [upsert("s:a", { n: 5 })], { a: 5 }],
      ["a Delete", "\x02delete\0", "cutReply", () => [{ uri: uri("s:a"), action: "delete" }], {}],
    ] as const)(
      "with its connection cut, %s is applied once",
      async (_, command, cut, operations, counters) => {
        const { proxy, sluice } = await proxied();
        await sluice.write([add("s:a")]);
        const wasCut = proxy[cut](command);
        expect((await sluice.write(operations())).body.results).toEqual([{ status: "APPLIED" }]);
        await wasCut;
        expect(
          Object.fromEntries((await collection().find().toArray()).map(({ _id, n }) => [_id, n])),
        ).toEqual(counters);
      },
    );

    test("a Merge that grows a document past 16 MiB fails alone, and the old document is intact", async () => {
      const sluice = await serve({ ...configFor(servers[server].uri), lua: { max_time: "30s" } });
      await collection().insertOne({ _id: "a", n: 1, pad: "x".repeat(16 * MIB - 2000) });
      const grow = {
        uri: uri("s:a"),
        action: "merge",
        program: "grow",
        document: { more: "y".repeat(4000) },
      };
      const programs = {
        grow: "return function(c, i) c.more = i.more return c end",
        add: "return function(c) c.n = c.n + 1 return c end",
      };
      const answer = await sluice.write([grow, add("s:a")], { programs });
      expect(answer.body.results).toMatchObject([
        { status: "FAILED", failure: { code: "RESOURCE_EXHAUSTED", retryable: false } },
        { status: "APPLIED" },
      ]);
      const { pad, ...rest } = (await stored("a"))!;
      expect([pad.length, rest]).toEqual([16 * MIB - 2000, { n: 2 }]);
    });

    test("a document that a validator refuses fails alone, within a folded run", async () => {
      await mongo.create({ validator: { n: { $lte: 2 } } });
      const answer = await (await direct()).write([add("s:a"), add("s:a"), add("s:a"), add("s:b")]);
      expect(statuses(answer)).toEqual(["APPLIED", "APPLIED", "FAILED", "APPLIED"]);
      expect(answer.body.results[2].failure).toMatchObject({
        code: "INVALID_ARGUMENT",
        message: expect.stringContaining("failed validation"),
      });
      expect(await stored("a")).toEqual({ n: 2 });
    });

    // This is slow, and does not depend on the server's version.
    if (server === "mongodb8") {
      test("while MongoDB is down callers get a retryable failure, and then it recovers", async () => {
        const { proxy, sluice } = await proxied({ limits: { request_timeout: "1s" } });
        proxy.refuse();
        const [write, [read], ready] = await Promise.all([
          sluice.write([add("s:a")]),
          sluice.read(uri("s:a")),
          sluice.get("/readyz"),
        ]);
        for (const { status, failure } of [write.body.results[0], read]) {
          expect([status, failure.retryable, failure.outcome_unknown]).toEqual(["FAILED", true, undefined]);
        }
        await expect
          .poll(async () => (await sluice.get("/readyz")).status, { message: ready.text })
          .toBe(503);
        expect((await sluice.get("/livez")).status).toBe(200);

        proxy.accept();
        await expect.poll(async () => (await sluice.get("/readyz")).status).toBe(200);
        await expect
          .poll(async () => statuses(await sluice.write([upsert("s:a", { back: true })])))
          .toEqual(["APPLIED"]);
        expect(await stored("a")).toEqual({ back: true });
      });
    }

    describe("values", () => {
      test("Extended JSON is stored as the types it names, and comes back as the same text, also after a Merge", async () => {
        const sluice = await direct();
        const fields =
          '"z":1,"2":9007199254740993,"1":1.0,"small":{"$numberLong":"1"},"zero":-0.0,"list":[],"object":{},"nothing":null,' +
          '"__proto__":{"a.b":"é🌊"},"$set":{"$inc":1},"at":{"$date":"2024-02-29T12:00:00.123Z"},' +
          '"oid":{"$oid":"0123456789abcdef01234567"},"price":{"$numberDecimal":"1.10"}';
        const path = `/v1/documents/test/${mongo.path()}/s:a`;
        await sluice.send("PUT", path, `{${fields}}`);
        expect((await sluice.get(path)).text.trim()).toBe(`{"_id":"a",${fields}}`);
        expect(await mongo.exact()).toMatchObject({
          z: new Int32(1),
          2: Long.fromString("9007199254740993"),
          1: new Double(1),
          small: Long.fromInt(1),
          at: new Date("2024-02-29T12:00:00.123Z"),
          oid: new ObjectId("0123456789abcdef01234567"),
          price: Decimal128.fromString("1.10"),
        });
        await sluice.write([add("s:a")], { programs: { add: TOUCH } });
        expect((await sluice.get(path)).text.trim()).toBe(`{"_id":"a",${fields},"touched":true}`);
      });

      test("BSON is stored and answered byte for byte, also after a Merge", async () => {
        const sluice = await direct();
        const id = new ObjectId();
        const document = new Map<string, unknown>([
          ["_id", id],
          ["9", [new Int32(1), new Double(1), Long.fromInt(1), Long.MIN_VALUE, NaN, -Infinity]],
          [
            "1",
            [
              new Binary(Buffer.alloc(16, 1), 4),
              new BSONRegExp("^a", "imx"),
              new Code("f", { x: 1 }),
              new MaxKey(),
            ],
          ],
          ["times", [new Date(-1), new Date(8.64e15), new Timestamp({ t: 1, i: 2 }), "2024-02-29T12:00:00Z"]],
          ["text", "a\u0000b"],
        ]);
        const address = uri(`oid:${id.toHexString()}`);
        const post = async (path: string, body: object) => {
          const { bytes } = await sluice.post(path, Buffer.from(BSON.serialize(body)), {
            "content-type": "application/bson",
            accept: "application/bson",
          });
          return bytes as Buffer;
        };
        const write = (operation: object) =>
          post("/v1/write", {
            completion_mode: "WAIT_UNTIL_APPLIED",
            programs: { touch: TOUCH },
            operations: [{ uri: address, ...operation }],
          });
        const hex = (bytes: Uint8Array) => Buffer.from(bytes).toString("hex");

        await write({ action: "create", document });
        expect(hex(await post("/v1/read", { uris: [address] }))).toContain(hex(BSON.serialize(document)));
        const merged = await write({
          action: "merge",
          program: "touch",
          document: {},
          return_document: true,
        });
        const touched = BSON.serialize(document.set("touched", true));
        expect(hex(merged)).toContain(hex(touched));
        const [raw] = await collection()
          .find({}, { raw: true, projection: { __sink: 0 } })
          .toArray();
        expect(hex(raw as unknown as Buffer)).toBe(hex(touched));
      });
    });
  });
}

test("an unreachable MongoDB at the start is one message, with no stack trace and no password", async () => {
  const place = `127.0.0.1:${await freePort()}`;
  const folder = await mkdtemp(join(tmpdir(), "sluice-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const storage = { driver: "mongodb", uri: `mongodb://app:hunter2@${place}/`, timeout: "500ms" };
  await writeFile(join(folder, "sluice.yaml"), JSON.stringify({ stores: { primary: { storage } } }));
  const { code, stderr } = await runSluice(["serve", "--port", "0", "--config", "sluice.yaml"], {
    cwd: folder,
  });
  expect(code).toBe(1);
  expect(stderr.trim().split("\n")).toEqual([
    expect.stringMatching(new RegExp(`primary.*cannot use MongoDB at ${place}`)),
  ]);
  expect(stderr).not.toContain("hunter2");
});
