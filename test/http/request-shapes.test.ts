import { describe, expect, test } from "vitest";
import { ROUTES } from "../../src/http/routes.js";
import { Failure } from "../../src/model/failure.js";
import { parseReadRequest } from "../../src/model/wire/read-request.js";
import { RequestProblem } from "../../src/model/wire/request-context.js";
import { parseWriteRequest, parseWriterBatch } from "../../src/model/wire/write-request.js";
import { add, ADD, serve, uriOf, writeBody } from "./harness.js";

// Readers enforce a body that holds documents, and a zod schema documents it. These tests keep the two in step.

const full = { ...add("a"), return_document: true };
const transaction = { source: "job", txid: 1, mode: "strict" };
const bare = { uri: uriOf("a"), action: "delete" };
const CASES = [
  ["/v1/write", parseWriteRequest, writeBody([full], { transaction })],
  ["/v1/read", parseReadRequest, { uris: [uriOf("a")] }],
  [
    "/v1/writers/:id/records",
    parseWriterBatch,
    { epoch: 1, sequence: 0, programs: { add: ADD }, operations: [add("a")] },
  ],
];
/** A Merge needs these, which the schema leaves optional because a Delete does not. */
const NEEDED_BY_A_MERGE = ["programs", "operations.0.document", "operations.0.program"];

/** Every field that the schema names, with the values of those that are enumerations. */
function* fieldsOf(schema, path = []) {
  const inner = schema.def.innerType ?? schema;
  if (path.length > 0) yield { path, options: inner.def.type === "enum" ? inner.options : [] };
  if (inner.def.type === "array") yield* fieldsOf(inner.element, [...path, 0]);
  for (const [name, field] of Object.entries(inner.shape ?? {})) yield* fieldsOf(field, [...path, name]);
}

const valueAt = (body, path) => path.reduce((value, name) => value?.[name], body);

function changed(body, path, value) {
  const copy = structuredClone(body);
  valueAt(copy, path.slice(0, -1))[path.at(-1)] = value;
  return JSON.parse(JSON.stringify(copy));
}

describe.each(CASES)("the reader and the schema of %s", (route, parse, sample) => {
  const schema = ROUTES.find(({ path }) => path === route).rawBody;
  const fields = [...fieldsOf(schema)];

  async function reader() {
    const { requestContext } = (await serve()).services;
    return (body) => {
      const parsed = parse(Buffer.from(JSON.stringify(body)), "json", requestContext);
      if (parsed instanceof RequestProblem) return false;
      return !(parsed.operations ?? parsed.addresses).some((item) => item instanceof Failure);
    };
  }

  test("take a body with every field, and every value of an enumeration", async () => {
    const takes = await reader();
    expect(fields.filter(({ path }) => valueAt(sample, path) === undefined)).toEqual([]);
    expect([takes(sample), schema.safeParse(sample).success]).toEqual([true, true]);
    for (const { path, options } of fields) {
      for (const option of options) {
        const put = option === "delete" ? bare : { ...bare, document: {} };
        const base =
          path.at(-1) === "action" && option !== "merge"
            ? { ...sample, operations: [put] }
            : path[0] === "completion_mode"
              ? writeBody([bare])
              : sample;
        expect([path, option, takes(changed(base, path, option))]).toEqual([path, option, true]);
      }
    }
  });

  test("agree on a field that is missing, unknown or of the wrong kind", async () => {
    const takes = await reader();
    const objects = [[], ...fields.map(({ path }) => path)].filter(
      (path) => valueAt(sample, path).constructor === Object,
    );
    const changes = [
      ...fields
        .filter(({ path }) => !NEEDED_BY_A_MERGE.includes(path.join(".")))
        .map(({ path }) => [path, undefined]),
      ...fields.flatMap(({ path }) => [-1, 1.5, [[]]].map((value) => [path, value])),
      ...objects.map((path) => [[...path, "unknown"], 1]),
    ];
    for (const [path, value] of changes) {
      const body = changed(sample, path, value);
      expect([path, value, takes(body)]).toEqual([path, value, schema.safeParse(body).success]);
    }
  });
});
