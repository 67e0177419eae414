import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { BSON } from "bson";
import { open as openLmdb } from "lmdb";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { Failure } from "../../../src/model/failure.js";
import { openEmbeddedStore } from "../../../src/storage/embedded/embedded-store.js";
import { serve } from "../../http/harness.js";
import { storeContract } from "../store-contract.js";
import { at, fresh, helpersFor, kinds, ok } from "../store-fixtures.js";

const scratch = mkdtempSync(join(tmpdir(), "sluice-embedded-"));
afterAll(() => rmSync(scratch, { recursive: true }));

let names = 0;
const freshFolder = () => join(scratch, `store.${names++}`);
const open = (path: string) => openEmbeddedStore({ path, metadataField: "__sink" });

async function opened(path = freshFolder()) {
  const store = ok(await open(path));
  onTestFinished(() => store.close());
  return { store, ...helpersFor(() => store) };
}

async function refusal(path: string): Promise<string> {
  const result = await open(path);
  if (!(result instanceof Failure)) throw new Error("the folder was accepted");
  expect(result.message).toContain(path);
  return result.message;
}

/** Starts counter-writer.ts, after the given shell command. */
function startWriter(folder: string, padBytes: number, prelude = "true") {
  const script = join(import.meta.dirname, "counter-writer.ts");
  const command = [process.execPath, "--import", "tsx", script, folder, String(padBytes)];
  const child = spawn("bash", ["-c", `${prelude}; exec "$@"`, "bash", ...command], {
    stdio: ["pipe", "pipe", "ignore"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, exited: once(child, "exit"), lines: createInterface(child.stdout) };
}

describe("the embedded Store", { timeout: 60_000 }, () => {
  storeContract({ open: async () => ok(await open(freshFolder())), freshPath: () => `shop/c${names++}` });

  test("addresses of 16 KiB that differ only at the end are kept apart, and can be scanned", async () => {
    const { store, insert, put, fieldsOf } = await opened();
    const [longPath, longKey] = ["p/".repeat(4000), `s:${"k".repeat(8300)}`];
    const addresses = ["a", "b"].flatMap((path) =>
      [`${longKey}1`, `${longKey}2`, "s:short"].map((key) => at(longPath + path, key)),
    );
    for (const [n, address] of addresses.entries()) await put(insert(address, { n }, fresh({ marks: "m" })));
    expect(await Promise.all(addresses.map(fieldsOf))).toEqual(addresses.map((_, n) => ({ n })));
    const page = ok(await store.scan("test", `${longPath}a`, undefined, 10));
    expect(page.addresses.map(({ uri }) => uri).sort()).toEqual(addresses.slice(0, 3).map(({ uri }) => uri));
  });

  test("a scan of a path leaves out the paths below and beside it", async () => {
    const { store, insert, put } = await opened();
    for (const path of ["a", "a/s:k", "ab"]) await put(insert(at(path, "s:k"), {}));
    expect(ok(await store.scan("test", "a", undefined, 10)).addresses).toEqual([at("a", "s:k")]);
  });

  test("a document of 16 MiB comes back whole", async () => {
    const { insert, put } = await opened();
    const write = insert(at("big", "s:a"), { pad: "x".repeat(16 * 1024 * 1024 - 20) });
    expect((await put(write)).document.equals(write.document)).toBe(true);
  });

  test("over HTTP the same JSON text comes back, also after a Merge, and a type that JSON lacks is refused", async () => {
    const sluice = await serve();
    const fields =
      '"z":1,"2":9007199254740993,"1":1.0,"spelt":[1.10,1e3,-0,123456789012345678901234567890],"list":[],"object":{},' +
      '"nothing":null,"__proto__":{"a.b":"é🌊"},"$set":{"$oid":"text"},"_id":5,"a\\u0000b":"\\u0000"';
    const [path, uri] = ["/v1/documents/local/shop/s:a", "sink://local/shop/s:a"];
    await sluice.send("PUT", path, `{${fields}}`);
    const programs = { touch: "return function(c) c.touched = true return c end" };
    await sluice.write([{ uri, action: "merge", program: "touch", document: {} }], { programs });
    expect((await sluice.get(path)).text.trim()).toBe(`{${fields},"touched":true}`);

    const operations = [{ uri, action: "upsert", document: { at: new Date(0) } }];
    const body = Buffer.from(BSON.serialize({ completion_mode: "WAIT_UNTIL_APPLIED", operations }));
    const { bytes } = await sluice.post("/v1/write", body, { "content-type": "application/bson" });
    expect(BSON.deserialize(bytes).results[0].failure.message).toContain("BSON datetime");
  });

  test("a closed Store refuses calls, and its documents and rows are there when it opens again", async () => {
    const folder = freshFolder();
    const { store, insert, put } = await opened(folder);
    const address = at("shop", "s:a");
    const stored = await put(insert(address, { n: 1 }, fresh({ marks: "m" })));
    await store.rows.write("sides", [{ key: "k", value: "v", expect: "absent" }]);
    await store.close();
    expect(kinds(await store.load([address]))).toEqual(["unavailable"]);
    expect(kinds(await store.commit([insert(address, {})], false))).toEqual(["unavailable"]);
    expect(await store.ping()).toBeInstanceOf(Failure);

    const again = await opened(folder);
    expect(await again.load(address)).toEqual(stored);
    expect(await again.store.rows.get("sides", ["k"])).toMatchObject([{ value: "v" }]);
  });

  test("what a killed process had acknowledged is there", async () => {
    const folder = freshFolder();
    const { child, exited, lines } = startWriter(folder, 100);
    let acknowledged = 0;
    for await (const line of lines) {
      expect(line).toBe("committed");
      if (++acknowledged === 20) child.kill("SIGKILL");
    }
    await exited;
    const { store } = await opened(folder);
    expect(acknowledged).toBeGreaterThanOrEqual(20);
    expect(
      ok(await store.scan("test", "counted", undefined, 100_000)).addresses.length,
    ).toBeGreaterThanOrEqual(acknowledged);
  });

  test.runIf(process.platform === "linux")(
    "a file that cannot grow fails the write, not the process, and takes writes again when there is room",
    async () => {
      const folder = freshFolder();
      const { child, exited, lines } = startWriter(folder, 100_000, "ulimit -S -f 2048");
      const printed = [];
      for await (const line of lines) {
        printed.push(line);
        if (line === "committed") continue;
        execFileSync("prlimit", ["--pid", String(child.pid), "--fsize=unlimited:"]);
        child.stdin.end();
      }
      expect(await exited).toEqual([0, null]);
      expect(printed.splice(-2)).toEqual([
        expect.stringMatching(/^unknown: the embedded Store could not write: \w/),
        "committed",
      ]);
      const { store } = await opened(folder);
      expect(printed.length).toBeGreaterThan(0);
      expect(ok(await store.scan("test", "counted", undefined, 1000)).addresses).toHaveLength(
        printed.length + 1,
      );
    },
  );

  test("a path that is a file, or lies under one, is refused", async () => {
    const file = freshFolder();
    writeFileSync(file, "");
    expect(await refusal(file)).toContain("it is a file, not a folder");
    expect(await refusal(join(file, "below"))).toContain("part of that path is a file");
  });

  test("a data file that is not lmdb's is refused", async () => {
    const folder = freshFolder();
    mkdirSync(folder);
    writeFileSync(join(folder, "data.mdb"), "not a database\n".repeat(1000));
    expect(await refusal(folder)).toContain("is damaged or is not an lmdb file");
  });

  test.each([
    ["sluice-store-format", "it has format 2, and this Sluice reads format 1"],
    ["someone-else", "it holds another lmdb database"],
  ])("an lmdb file with the key %s is refused", async (key, message) => {
    const path = freshFolder();
    const other = openLmdb({ path, noSubdir: false, encoding: "binary", keyEncoding: "binary" });
    await other.put(Buffer.from(key), Buffer.from("2"));
    await other.close();
    expect(await refusal(path)).toContain(message);
  });
});
