import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { recipeOf } from "../../../src/cli/import/import-options.js";
import { readRows } from "../../../src/cli/import/read-rows.js";
import { adviceOn } from "../../../src/cli/import/row-advice.js";
import { operationOf } from "../../../src/cli/import/row-operation.js";
import { parseAddress } from "../../../src/model/address.js";
import { Failure } from "../../../src/model/failure.js";

const MONGODB = { from: "mongoexport", to: "sink://m/shop/people" };
const INDEX = { from: "mongoexport", to: "sink://s/people" };
const DUMP = { from: "elasticdump", to: "sink://s/items" };
const [ONE, TWO] = ["65f000000000000000000001", "65f000000000000000000002"];

/** Of a fixture, or of the text itself. */
async function operationsOf(input: string, options) {
  const recipe = await recipeOf(options);
  const stream = input.startsWith("{")
    ? Readable.from([Buffer.from(input)])
    : createReadStream(fileURLToPath(new URL(`fixtures/${input}`, import.meta.url)));
  const reading = {
    fileName: input,
    text: [],
    keys: ["_id"],
    note: () => undefined,
    nest: true,
    typed: true,
  };
  const operations = [];
  for await (const rows of readRows(stream, reading)) {
    for (const { json } of rows) {
      const operation = operationOf(json, recipe);
      operations.push(
        operation instanceof Failure ? operation.message : [operation.uri, String(operation.document)],
      );
    }
  }
  return operations;
}

describe("mongoexport", () => {
  test.each(["canonical", "array", "pretty", "pretty-array"])(
    "%s JSON gives an index what relaxed lines do",
    async (kind) => {
      expect(await operationsOf(`people.${kind}.txt`, INDEX)).toEqual(
        await operationsOf("people.relaxed.txt", INDEX),
      );
    },
  );

  test("an index gets plain JSON, without the _id", async () => {
    expect((await operationsOf("people.canonical.txt", INDEX))[1]).toEqual([
      parseAddress(`${INDEX.to}/oid:${TWO}`).uri,
      '{"name":"Bo","at":"1960-01-02T03:04:05Z","addr":{"city":"Oslo"},"tags":[],"n":-1,"big":5,"ratio":0.75,"price":1999.99,"active":false,"boss":null}',
    ]);
  });

  test("a compound _id leaves the document only when the address holds all of it", async () => {
    const into = (key) =>
      operationsOf('{"_id":{"a":1,"b":{"c":2}},"n":3}', { from: "mongoexport", uri: `${INDEX.to}/${key}` });
    expect(await into("s:{value._id.a}-{value._id.b.c}")).toEqual([[`${INDEX.to}/s:1-2`, '{"n":3}']]);
    expect(await into("i:{value._id.a}")).toEqual([expect.stringContaining('lacks "_id.b"')]);
  });

  test("a cell of CSV may be a whole object, and columns the items of an array", async () => {
    expect((await operationsOf("people.whole.csv", MONGODB)).map(([, text]) => text)).toEqual([
      `{"_id":{"$oid":"${ONE}"},"addr":{"city":"Lyon","zip":"01000"},"tags":["a","b"]}`,
      `{"_id":{"$oid":"${TWO}"},"addr":{"city":"Oslo"}}`,
    ]);
  });

  test("CSV has no null and no empty text, so such an _id fails its row alone", async () => {
    const failures = (await operationsOf("ids.csv", MONGODB)).filter((each) => typeof each === "string");
    expect(failures).toEqual(Array(2).fill(expect.stringContaining('no field "_id"')));
  });

  test("Sluice's metadata is left behind, and so is a deleted document", async () => {
    expect(
      await operationsOf('{"_id":"a","__sink":{"marks":""}}\n{"_id":"b","__sink":{"deleted":true}}', MONGODB),
    ).toEqual([[`${MONGODB.to}/s:a`, '{"_id":"a"}'], expect.stringContaining("Delete")]);
  });

  test("a line that is no object is quoted", async () =>
    expect((await operationsOf('{"_id":1}\n```\n', MONGODB))[1]).toContain('but the row is "```"'));

  test("it must be told where to", () =>
    expect(recipeOf({ from: "mongoexport", to: "sink://m" })).rejects.toThrow("--to sink://STORE/PATH"));
});

describe("elasticdump", () => {
  test("a template has the hit's fields and those of its _source", async () => {
    const options = {
      from: "elasticdump",
      uri: "sink://s/{value._index}/s:{value._id}-{value.n}-{value._source.n}",
    };
    expect(await operationsOf('{"_index":"i","_id":"a","_source":{"n":2}}', options)).toEqual([
      ["sink://s/i/s:a-2-2", '{"n":2}'],
    ]);
  });

  test("a Store alone keeps the index, and neither marks nor a $ name are taken for more than they are", async () => {
    const hit =
      '{"_index":"i","_id":"a","_source":{"v":{"$date":"x"},"__sink":{"revision":"00","state":[""]}}}';
    expect(await operationsOf(hit, { ...DUMP, to: "sink://s" })).toEqual([
      ["sink://s/i/s:a", '{"v":{"\\u0024date":"x"}}'],
    ]);
  });

  test("a dump of mappings says what it is not", async () =>
    expect(await operationsOf("items.mapping.txt", DUMP)).toEqual([expect.stringContaining("--type=data")]));
});

test.each([
  ['{"_id":"a","_source":{}}', { uri: "sink://m/a/b/s:{value._id}" }, "--from elasticdump"],
  ['{"_id":"a","_routing":"r","_source":{}}', DUMP, "_routing"],
  ['{"_id":1,"at":{"$date":0}}', { uri: "sink://s/a/i:{value._id}" }, "--from mongoexport"],
  ['{"_id":1,"at":{"$date":0}}', { uri: "sink://m/a/b/i:{value._id}" }, undefined],
])("%s with %j is noted: %s", async (row, options, note) =>
  expect(adviceOn(Buffer.from(row), await recipeOf(options))).toEqual(note && expect.stringContaining(note)),
);
