import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { CommandError } from "../../../src/cli/command-error.js";
import { readRows } from "../../../src/cli/import/read-rows.js";
import { Failure } from "../../../src/model/failure.js";
import { anyText, damaged, fuzz } from "../../model/arbitraries.js";

/** Each row as `line: JSON` or `line! message`. */
async function rowsOf(input: string | Buffer, options = {}, chunkBytes = 7) {
  const bytes = Buffer.from(input);
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkBytes) }, (_, at) =>
    bytes.subarray(at * chunkBytes, (at + 1) * chunkBytes),
  );
  const all = { fileName: "-", text: [], keys: ["id"], note: () => undefined, ...options };
  const rows = [];
  for await (const some of readRows(Readable.from(chunks), all)) rows.push(...some);
  return rows.map(({ line, json }) =>
    json instanceof Failure ? `${line}! ${json.message}` : `${line}: ${json.toString().trim()}`,
  );
}

const documentsOf = async (...args: Parameters<typeof rowsOf>) =>
  (await rowsOf(...args)).map((row) => JSON.parse(row.replace(/^\d+: /, "")));

const DOCUMENTS = [
  { id: "007", name: 'Zoë "Z" à', price: 1.5, paid: true },
  { id: "12", name: "two\nlines", price: -2 },
];
const table = (delimiter = ",") =>
  [
    ["id", "name", "price", "paid"],
    ["007", '"Zoë ""Z"" à"', "1.5", "TRUE"],
    ["12", '"two\nlines"', "-2", ""],
  ]
    .map((row) => `${row.join(delimiter)}\n`)
    .join("");

describe.each([
  ["CSV", table()],
  ["semicolons", table(";")],
  ["tabs", table("\t")],
  ["a title", `Orders, as of May\n,,,\nid\n${table()}`],
  ["a sep line and decimal commas", `sep=;\n${table(";").replace("1.5", "1,5")}`],
  ["JSON Lines", DOCUMENTS.map((each) => `${JSON.stringify(each)}\n`).join("")],
  ["an array", JSON.stringify(DOCUMENTS)],
  ["an indented array", JSON.stringify(DOCUMENTS, null, 2)],
  ["indented objects", DOCUMENTS.map((each) => JSON.stringify(each, null, 2)).join("\n")],
])("%s", (_, text) => {
  test.each([
    ["as it is", text],
    ["with a byte-order mark", `\ufeff${text}`],
    ["with CRLF", text.replaceAll("\n", "\r\n")],
    ["with CR", text.replaceAll("\n", "\r")],
    ["with blank lines", `\n \n${text}\n\n`],
    ["with no last line end", text.trimEnd() + (text.endsWith("\t\n") ? "\t" : "")],
    ["in UTF-16LE", Buffer.from(`\ufeff${text}`, "utf16le")],
    ["in UTF-16BE with no mark", Buffer.from(text, "utf16le").swap16()],
  ])("%s", async (_, input) => {
    for (const chunkBytes of [1, 1000]) expect(await documentsOf(input, {}, chunkBytes)).toEqual(DOCUMENTS);
  });
});

describe("CSV cells", () => {
  test.each([
    ["007", '"007"'],
    ["12345678901234567890", '"12345678901234567890"'],
    ["9007199254740993", '"9007199254740993"'],
    ["12E3", '"12E3"'],
    ["+49", '"+49"'],
    ["1.10", "1.10"],
    ["1.5E-7", "1.5E-7"],
    [" 42 ", "42"],
    ["null", '"null"'],
    ['5" nail', '"5\\" nail"'],
    ['"1,234.5"', "1234.5"],
  ])("%s is %s", async (cell, json) =>
    expect(await rowsOf(`id,v\n1,${cell}`)).toEqual([`2: {"id":1,"v":${json}}`]),
  );

  test("a column with a code in it is all text, and a key is never respelt", async () => {
    expect(await documentsOf("id,zip,n\nTRUE,10001,1\n1.0e+1,02134,2", { text: ["n"] })).toEqual([
      { id: "TRUE", zip: "10001", n: "1" },
      { id: "1.0e+1", zip: "02134", n: "2" },
    ]);
  });

  test("a comma that could mean two things needs an option", async () => {
    const text = "id;n\n1;1,234\n";
    await expect(rowsOf(text)).rejects.toThrow(/Line 2: the comma in "1,234".*--decimal/);
    expect(await documentsOf(text, { decimal: "," })).toEqual([{ id: 1, n: 1.234 }]);
    expect(await documentsOf(text, { decimal: "." })).toEqual([{ id: 1, n: 1234 }]);
    const late = await rowsOf(`id;n\n${"1;5\n".repeat(40_000)}2;1,234\n3;007\n`, {}, 65_536);
    expect(late.slice(-2)).toEqual([expect.stringMatching(/^40002! the comma/), '40003: {"id":3,"n":"007"}']);
  });

  test("text among numbers, a row of sums and a skipped title each get one note", async () => {
    const notes: string[] = [];
    await rowsOf("Sales\nid,n\na,1\nb,(2)\nc,n/a\nd,4\nTotal,3\n", {
      note: (note: string) => notes.push(note),
    });
    expect(notes).toEqual(
      [/header is on line 2/, /line 4, "\(2\)".*kept as text/, /line 7, "Total"/].map((note) =>
        expect.stringMatching(note),
      ),
    );
  });

  test.each([
    ["a,$12.50", "without its format"],
    ["a,15 %", "without its format"],
    ["a,1\u00a0200", "without its format"],
    ["1.23457E+18,x", "rounded"],
    ["a,12 Main St", undefined],
  ])("the row %s is noted: %s", async (row, note) => {
    const notes: string[] = [];
    await rowsOf(`id,v\n${row}\n${row}\n`, { note: (each: string) => notes.push(each) });
    expect(notes).toEqual(note ? [expect.stringContaining(note)] : []);
  });

  test("another encoding can be named", async () => {
    expect(
      await documentsOf(Buffer.from("id,n\n1,\x80\xe9", "latin1"), { encoding: "windows-1252" }),
    ).toEqual([{ id: 1, n: "€é" }]);
  });
});

describe("columns with dots", () => {
  const text = "id,a.b,No.,a.c.d,t.0,t.1\n1,x,7,y,,q\n2,,,,p,\n";

  test("are nested when asked, and numbered ones are an array", async () => {
    expect(await documentsOf(text, { nest: true })).toEqual([
      { id: 1, a: { b: "x", c: { d: "y" } }, "No.": 7, t: [null, "q"] },
      { id: 2, t: ["p"] },
    ]);
  });

  test("otherwise keep their names, with one note", async () => {
    const notes: string[] = [];
    expect((await documentsOf(text, { note: (note) => notes.push(note) }))[1]).toEqual({ id: 2, "t.0": "p" });
    expect(notes).toEqual([expect.stringMatching(/"a.b".*--nest/)]);
  });

  test.each(["id,a,a.b", "id,a.b,a"])("%s cannot be nested", (header) =>
    expect(rowsOf(`${header}\n1,2,3`, { nest: true })).rejects.toThrow(
      '"a" is a column, and also holds others',
    ),
  );
});

describe("bad input", () => {
  test("a bad CSV row has its line, and the rows after it are read", async () => {
    expect(await rowsOf('id,v\n1,"a\nb"\n2\n3,"open\n4,"x"\n5,a,b\nid,v\n6,"never\n7,z,\n')).toEqual([
      '2: {"id":1,"v":"a\\nb"}',
      "4! The row has 1 cell, and the header 2",
      expect.stringMatching(/^5! A quoted cell/),
      '6: {"id":4,"v":"x"}',
      "7! The row has 3 cells, and the header 2",
      "9! A quote is never closed",
      '10: {"id":7,"v":"z"}',
    ]);
  });

  test("a bad item of an array stays apart, and a cut array is noticed", async () => {
    expect(await rowsOf('[\n{"a":"]}"},\n7,\n{"a":tru},\n{"b":1}')).toEqual([
      '2: {"a":"]}"}',
      "3: 7",
      '4: {"a":tru}',
      '5: {"b":1}',
      expect.stringMatching(/^5! .*cut short/),
    ]);
    expect(await rowsOf('[{},\n{"a":[1,\n')).toEqual(["1: {}", expect.stringMatching(/^2! .*never closed/)]);
  });

  test("a broken first line of JSON Lines harms no other", async () => {
    for (const fileName of ["-", "a.json", "a.jsonl"]) {
      expect(await rowsOf('{"id":1,"a\n{"id":2}\n', { fileName })).toEqual(['1: {"id":1,"a', '2: {"id":2}']);
    }
  });

  test("a row past the limit is not held", async () => {
    expect(await rowsOf(`{}\n{"a":"${"x".repeat(33 << 20)}"}\n{}`, {}, 1 << 20)).toEqual([
      "1: {}",
      expect.stringMatching(/^2! .*longer/),
      "3: {}",
    ]);
  });

  test.each([
    ["ID,Id\n1,a", 'column "id". The likeliest, on line 1, has: "ID", "Id"'],
    ["id,a,a\n1,2,3", '"a" twice'],
    ["id,a;id\n1,2;3", "--delimiter"],
    [Buffer.from("id,\xe9\n1,2", "latin1"), "--encoding"],
    [gzipSync("id\n1"), "gunzip"],
  ])("unusable file %# says why", (input, cause) => expect(rowsOf(input)).rejects.toThrow(cause));

  test("a dump in BSON is told by its name", () =>
    expect(rowsOf("", { fileName: "people.bson" })).rejects.toThrow("bsondump"));

  test.each(["", "\n", "[]", "id,v\n"])("%j has no rows", async (input) =>
    expect(await rowsOf(input)).toEqual([]),
  );
});

describe("generated input", () => {
  const cell = anyText.map((text) => `x${text.replaceAll("\r", "")}`);
  const rows = fc.array(fc.record({ id: cell, v: cell }), { minLength: 1, maxLength: 5 });
  const quoted = (text: string) => `"${text.replaceAll('"', '""')}"`;
  const csv = (all) => `id,v\n${all.map(({ id, v }) => `${quoted(id)},${quoted(v)}\n`).join("")}`;
  const runs = { ...fuzz, numRuns: fuzz.numRuns / 5 };

  test("rows survive any format and any chunks", () =>
    fc.assert(
      fc.asyncProperty(rows, fc.integer({ min: 1, max: 50 }), async (all, chunkBytes) => {
        for (const text of [csv(all), JSON.stringify(all)])
          expect(await documentsOf(text, {}, chunkBytes)).toEqual(all);
      }),
      runs,
    ));

  test("damaged input gives rows or a message", () =>
    fc.assert(
      fc.asyncProperty(
        damaged(
          rows.chain((all) =>
            fc.constantFrom(csv(all), JSON.stringify(all)).map((text) => Buffer.from(text)),
          ),
        ),
        async (bytes) => {
          const outcome = await rowsOf(bytes).catch((error) => error);
          if (!Array.isArray(outcome)) expect(outcome).toBeInstanceOf(CommandError);
        },
      ),
      runs,
    ));
});
