import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Failure } from "../../../src/model/failure.js";
import { endOfValue, findMember, withoutMember } from "../../../src/storage/search/json-spans.js";
import type { SearchOptions } from "../../../src/storage/search/search-options.js";
import { openSearchStore } from "../../support/drivers.js";
import { at, ok } from "../store-fixtures.js";

const OPTIONS: SearchOptions = {
  driver: "opensearch",
  endpoints: ["https://127.0.0.1:1"],
  metadataField: "__sink",
  namespace: "test",
};

describe("a search Store, before any I/O", () => {
  test.each<[Partial<SearchOptions>, RegExp]>([
    [{ endpoints: [] }, /at least one endpoint/],
    [{ endpoints: ["localhost:9200?hunter2"] }, /endpoint 1 must be/],
    [{ endpoints: ["http://127.0.0.1", "http://me:hunter2@127.0.0.1"] }, /endpoint 2 holds credentials/],
    [{ endpoints: ["http://127.0.0.1"], tls: { ca: "hunter2" } }, /not https/],
    [{ tls: { ca: "hunter2" } }, /not a PEM certificate/],
    [{ tls: { cert: "hunter2", key: "hunter2" } }, /certificate or key cannot be used/],
    [{ auth: { apiKey: "hunter2\n" } }, /encoded form/],
    [{ auth: { username: "a:b", password: "hunter2" } }, /colon/],
    [{ namespace: "*" }, /namespace/],
    [{ metadataField: "a.b" }, /metadata field/],
    [{ metadataField: "_id" }, /metadata field/],
  ])("refuses the options %j", async (options, message) => {
    const failure = (await openSearchStore({ ...OPTIONS, ...options })) as Failure;
    expect(failure).toBeInstanceOf(Failure);
    expect(failure.message).toMatch(message);
    expect(failure.message).not.toContain("hunter2");
  });

  test.each([
    "a*",
    "a,b",
    "_all",
    "-a",
    "<a-{now}>",
    "remote:a",
    "a/b",
    "a b",
    "a\nb",
    "a?x",
    "a#",
    "~sluice~a",
    "é".repeat(128),
  ])("refuses the index name %j", async (name) => {
    const store = ok(await openSearchStore(OPTIONS));
    const address = at(encodeURIComponent(name), "s:a");
    expect(store.check(address)?.message).toMatch(/index name/);
    expect(await store.load([address])).toEqual([{ kind: "rejected", failure: store.check(address) }]);
    expect(await store.scan("test", address.path, undefined, 1)).toEqual(store.check(address));
    await store.close();
  });
});

describe("spans of JSON", () => {
  const awkward = fc.string({ unit: fc.constantFrom(...'"\\{}[],: xé'), maxLength: 120, size: "max" });
  const value = fc.oneof(fc.jsonValue(), awkward, fc.array(awkward), fc.dictionary(awkward, awkward));

  test("a value ends where it ends", () => {
    fc.assert(
      fc.property(value, fc.constantFrom(",", "}", "]"), (each, closer) => {
        const text = JSON.stringify(each);
        expect(endOfValue(Buffer.from(`${text}${closer}"x"}`), 0)).toBe(Buffer.byteLength(text));
      }),
    );
  });

  test("a top-level member is cut out, and nothing else", () => {
    const members = fc.array(value, { maxLength: 3 });
    fc.assert(
      fc.property(members, value, members, fc.constantFrom(0, 2), (before, ours, after, indent) => {
        const named = (values: unknown[], prefix: string) =>
          Object.fromEntries(values.map((each, n) => [prefix + n, { ours: each }]));
        const [first, last] = [named(before, "a"), named(after, "ours")];
        const find = (object: Buffer) => findMember(object, Buffer.from('"ours"'));
        const object = Buffer.from(JSON.stringify({ ...first, ours, ...last }, null, indent));
        const member = find(object)!;
        const compact = (bytes: Buffer) => JSON.stringify(JSON.parse(bytes.toString()));
        expect(compact(object.subarray(member.valueStart, member.closer))).toBe(JSON.stringify(ours));
        expect(compact(withoutMember(object, member))).toBe(JSON.stringify({ ...first, ...last }));
        expect(find(withoutMember(object, member))).toBeUndefined();
      }),
    );
  });
});
