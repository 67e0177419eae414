import fc from "fast-check";
import { describe, expect, test } from "vitest";
import {
  addressOf,
  escapeSegment,
  type Key,
  keyText,
  parseAddress,
  parsePath,
} from "../../src/model/address.js";
import { idDocument, keyOfDocument } from "../../src/model/document-id.js";
import { Failure } from "../../src/model/failure.js";
import { murmur2, partitionOf } from "../../src/model/records/partitioner.js";
import { anyText, damaged, fuzz, good, messageOf } from "./arbitraries.js";

const OBJECT_ID = "o:bW9uZ29kYi9vYmplY3QtaWQ:UH8fd7z4bNeZQ5AR";

describe("addresses", () => {
  test.each([
    ["a/b/s:x", "a/b/s:x"],
    ["a/s:$&+:=@-_.~", "a/s:$&+:=@-_.~"],
    ["a/s%3A%24%41", "a/s:$A"],
    ["a/s:!'()*,; ", "a/s:%21%27%28%29%2A%2C%3B%20"],
    ["caf%c3%a9/s:é%2f😀", "caf%C3%A9/s:%C3%A9%2F%F0%9F%98%80"],
    ["%61/s:x", "a/s:x"],
    ["a/i:-9223372036854775808", "a/i:-9223372036854775808"],
    ["a/b:AQ==", "a/b:AQ"],
    ["a/oid:507F1F77bcf86cd799439011", `a/${OBJECT_ID}`],
    [`a/${OBJECT_ID}`, `a/${OBJECT_ID}`],
  ])("%s is spelt %s", (given, canonical) => {
    expect(good(parseAddress(`sink://x/${given}`)).uri).toBe(`sink://x/${canonical}`);
  });

  test.each([
    ["", "must start with sink://"],
    ["http://x/a/s:1", "must start with sink://"],
    ["sink://X/a/s:1", "lower-case"],
    ["sink://x/s:1", "missing"],
    ["sink://x/a//s:1", "empty"],
    ["sink://x/%2E%2e/s:1", '".."'],
    ["sink://x/a/1", "has no type"],
    ["sink://x/a/s:a/b", "%2F"],
    ["sink://x/a/i:", "key is empty"],
    ["sink://x/a/s:100%", "%25"],
    ["sink://x/a/s:%FF", "UTF-8"],
    ["sink://x/a/s:\ud800", "UTF-8"],
    ["sink://x/a/s:a?b", "sink://x/a/s:a%3Fb"],
    ["sink://x/a/i:007", "i:7, or keep the text as s:007"],
    ["sink://x/a/i:-0", "i:0"],
    ["sink://x/a/i:1.5", "whole number"],
    ["sink://x/a/i:9223372036854775808", "64 bits"],
    ["sink://x/a/b:AR", '"AQ"'],
    ["sink://x/a/b:*", "not base64url"],
    ["sink://x/a/oid:12", "24 hex"],
    ["sink://x/a/o:bW9uZ29kYi9vYmplY3QtaWQ:AQ", "12 bytes"],
    [`sink://x/a/s:${"é".repeat(3000)}`, "16 KiB"],
  ])("bad address %#", (uri, cause) => {
    expect(messageOf(parseAddress(uri))).toContain(cause);
  });

  test("a path has no key", () => {
    expect(parsePath("sink://x/a b/c")).toEqual({ store: "x", path: "a%20b/c", segments: ["a b", "c"] });
    expect(messageOf(parsePath("sink://x"))).toContain("sink://<store>/<path>");
  });

  test("a key has a text without its type", () => {
    const texts = ["s:a%20b", "i:42", "b:-_8", OBJECT_ID].map((key) =>
      keyText(good(parseAddress(`sink://x/a/${key}`)).key),
    );
    expect(texts).toEqual(["a b", "42", "+/8=", "507f1f77bcf86cd799439011"]);
  });

  const text = anyText.filter((each) => !["", ".", ".."].includes(each));
  const bytes = (minLength: number, maxLength: number) =>
    fc.uint8Array({ minLength, maxLength }).map((array) => Buffer.from(array));
  const key = fc.oneof<fc.Arbitrary<Key>[]>(
    text.map((each) => ({ kind: "string", text: each })),
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map((value) => ({ kind: "int64", value })),
    bytes(1, 20).map((each) => ({ kind: "bytes", bytes: each })),
    bytes(12, 12).map((each) => ({ kind: "opaque", type: "mongodb/object-id", bytes: each })),
  );
  const address = fc
    .tuple(fc.array(text, { minLength: 1, maxLength: 3 }), key)
    .map(([segments, each]) => addressOf("x", segments.map(escapeSegment).join("/"), each));

  test("every key survives its URI and its _id", () => {
    fc.assert(
      fc.property(address, (each) => {
        expect(parseAddress(each.uri)).toEqual(each);
        expect(keyOfDocument(idDocument(each.key))).toEqual(each.key);
      }),
      fuzz,
    );
  });

  test("damaged text is refused, or has one canonical spelling", () => {
    fc.assert(
      fc.property(damaged(address.map(({ uri }) => Buffer.from(uri))), (bytes) => {
        const parsed = parseAddress(bytes.toString("latin1"));
        if (parsed instanceof Failure) return void expect(parsed.message).toMatch(/^Bad address [^\n]+$/);
        expect(parseAddress(parsed.uri)).toEqual(parsed);
        expect(addressOf(parsed.store, parsed.path, parsed.key)).toEqual(parsed);
      }),
      fuzz,
    );
  });
});

describe("the partitioner", () => {
  test("hashes as the Java client does", () => {
    const keys = ["21", "foobar", "a-little-bit-long-string", "a-little-bit-longer-string", "abc"];
    expect(keys.map((key) => murmur2(Buffer.from(key)))).toEqual([
      -973932308, -790332482, -985981536, -1486304829, 479470107,
    ]);
    expect(partitionOf("foobar", 7)).toBe((-790332482 & 0x7fffffff) % 7);
  });
});
