import { fileURLToPath } from "node:url";
import protobuf from "protobufjs";

interface SourceFormat {
  /** The keys of a source that reads it. */
  readonly settings: object;
  encode(row: object): string | Buffer;
}

const PROTO_FILE = fileURLToPath(new URL("row.proto", import.meta.url));
const ROW = protobuf.loadSync(PROTO_FILE).lookupType("Row");

/** As Kafka Connect's JsonConverter writes it, in every record. */
const CONNECT_SCHEMA = {
  type: "struct",
  fields: Object.entries({ id: "string", n: "int32", padding: "string" }).map(([field, type]) => ({
    type,
    optional: false,
    field,
  })),
  optional: false,
  name: "bench.public.rows.Value",
};

/** The same row, in each format whose speed is measured. */
export const SOURCE_FORMATS = {
  json: { settings: { format: "json" }, encode: (row) => JSON.stringify(row) },
  protobuf: {
    settings: { format: "protobuf", schema: PROTO_FILE },
    encode: (row) => Buffer.from(ROW.encode(row).finish()),
  },
  connect: {
    settings: { format: "connect" },
    encode: (payload) => JSON.stringify({ schema: CONNECT_SCHEMA, payload }),
  },
} satisfies Record<string, SourceFormat>;
