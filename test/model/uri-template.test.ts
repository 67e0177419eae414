import fc from "fast-check";
import { expect, test } from "vitest";
import { parseAddress } from "../../src/model/address.js";
import { Failure } from "../../src/model/failure.js";
import { documentFromJson } from "../../src/model/codec/json-reader.js";
import { UriTemplate } from "../../src/model/uri-template.js";
import { anyText, damaged, fuzz, good, messageOf } from "./arbitraries.js";

const input = {
  key: Buffer.from("k/1"),
  keyDocument: good(documentFromJson('{"id":9007199254740993}', "json")),
  value: good(
    documentFromJson(
      `{"a":{"b":["x",7]},"c.d":"flat","zip":"007","none":null,"empty":"","up":"..","f":1.5,
        "id":{"$oid":"507f1f77bcf86cd799439011"},"at":{"$date":0},"raw":{"$binary":{"base64":"/w==","subType":"00"}},
        "old":{"$binary":{"base64":"/w==","subType":"02"}}}`,
      "bson",
    ),
  ),
  headers: { "x.y": Buffer.from("é") },
};
const expand = (rest: string) => good(UriTemplate.parse(`sink://x/${rest}`)).expand(input);

test.each([
  ["a/s:{key}", "a/s:k%2F1"],
  ["a/b:{key}", "a/b:ay8x"],
  ["a/i:{key.id}", "a/i:9007199254740993"],
  ["t-{value.a.b.0}/s:{value.a.b.1}:{header.x.y}", "t-x/s:7:%C3%A9"],
  ["a/s:{value.c.d}-{value.zip}-{value.f}", "a/s:flat-007-1.5"],
  ["a/oid:{value.id}", "a/o:bW9uZ29kYi9vYmplY3QtaWQ:UH8fd7z4bNeZQ5AR"],
  ["a/s:{value.at}", "a/s:1970-01-01T00:00:00Z"],
  ["a/b:{value.raw}", "a/b:_w"],
  ["a/b:{value.old}", "a/b:_w"],
  ["a/i:1", "a/i:1"],
])("%s gives %s", (template, uri) => expect(good(expand(template)).uri).toBe(`sink://x/${uri}`));

test.each([
  ["a/s:{value.a.z}", 'no field "a.z"'],
  ["a/s:{header.constructor}", 'no header "constructor"'],
  ["a/s:{value.none}", "{value.none}, but it is null"],
  ["a/s:{value.a}", "object"],
  ["a/s:x{value.empty}", "empty"],
  ["a/s:{value.raw}", "not UTF-8"],
  ["a/i:{value.zip}", "s:007"],
  ["{value.up}/s:a", '".."'],
])("%s cannot be filled", (template, cause) => expect(messageOf(expand(template))).toContain(cause));

test.each([
  ["sink://{key}/a/s:1", "one Store"],
  ["sink://x/a/{key}", "key's type"],
  ["sink://x/a/s:{id}", "did you mean {value.id}"],
  ["sink://x/a/s:{value}", "{value.field}"],
  ["sink://x/a/s:{key", "brace"],
  ["sink://x/a/s:%{key}", "%25"],
  ["sink://x/s:{key}", "missing"],
  ["sink://x/{key}/i:x", "whole number"],
])("%s is no template", (text, cause) => expect(messageOf(UriTemplate.parse(text))).toContain(cause));

test("any text stays within its segment", () => {
  const template = good(UriTemplate.parse("sink://x/p-{header.h}/s:{key}"));
  const text = anyText.filter((each) => each !== "");
  fc.assert(
    fc.property(text, text, (h, key) => {
      expect(template.expand({ key: Buffer.from(key), headers: { h } })).toMatchObject({
        segments: [`p-${h}`],
        key: { text: key },
      });
    }),
    fuzz,
  );
});

test("a damaged template is refused, or gives addresses of its own Store", () => {
  fc.assert(
    fc.property(damaged(fc.constant(Buffer.from("sink://x/{value.a.b.0}/s:{key}-{header.x.y}"))), (bytes) => {
      const template = UriTemplate.parse(bytes.toString("latin1"));
      if (template instanceof Failure) return void expect(template.message).toMatch(/^Bad URI template/);
      const address = template.expand(input);
      if (!(address instanceof Failure))
        expect(parseAddress(address.uri)).toEqual({ ...address, store: template.store });
    }),
    fuzz,
  );
});
