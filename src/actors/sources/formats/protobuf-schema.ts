import { dirname, join } from "node:path";
import protobuf from "protobufjs";
import { Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import type { SchemaFile } from "../schema-registry.js";
import type { Decoder, FormatContext, ReadRules, Value } from "./format.js";
import type { Framing } from "./framing.js";
import { transcodeProtobuf } from "./protobuf-transcoder.js";

interface ProtobufSchema {
  readonly root: protobuf.Root;
  /** The top-level messages of the main file, in its order. */
  readonly messages: readonly protobuf.Type[];
}

const AS_WRITTEN = { keepCase: true };
const MAX_FILES = 500;
const OPTION_KINDS = ["File", "Message", "Field", "Oneof", "Enum", "EnumValue", "Service", "Method"];

/** Confluent's registry has these built in, so a schema imports them without a reference. */
const BUILT_IN = new Map([
  // A schema extends these to declare options, which say nothing of its records.
  [
    "google/protobuf/descriptor.proto",
    `package google.protobuf; ${OPTION_KINDS.map((kind) => `message ${kind}Options {}`).join(" ")}`,
  ],
  [
    "confluent/type/decimal.proto",
    "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
  ],
  [
    "google/type/date.proto",
    "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
  ],
  [
    "google/type/timeofday.proto",
    "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
  ],
  [
    "google/type/money.proto",
    "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
  ],
  [
    "google/type/latlng.proto",
    "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
  ],
]);

/** Bare messages of one type. An import is looked for beside the file, and then in each folder above it. */
export function fileProtobufDecoder(
  file: string,
  message: string | undefined,
  context: FormatContext,
): Decoder | Failure {
  const text = context.file(file);
  if (text instanceof Failure) return text;
  const imported = (name: string): string | undefined => {
    for (let folder = dirname(file); ; folder = dirname(folder)) {
      const found = context.file(join(folder, name));
      if (!(found instanceof Failure)) return found;
      if (folder === dirname(folder)) return undefined;
    }
  };
  const schema = parseSchema(text, imported);
  if (schema instanceof Failure) return invalid(`is no Protobuf schema: ${schema.message}`);
  const [only, another] = schema.messages;
  const type = message === undefined ? (another ? undefined : only) : messageNamed(schema, message);
  if (type) return { read: (bytes, rules) => transcodeProtobuf(type, bytes, rules) };
  const setting = context.part === "value" ? "message" : `${context.part}_message`;
  const names = schema.messages.map(({ fullName }) => fullName.slice(1)).join(", ");
  return invalid(`needs \`${setting}\` to name one of its messages: ${names || "it has none"}`);
}

/** Messages of a schema from a registry, whose last file is the main one. */
export function framedProtobufReader(
  files: readonly SchemaFile[],
  message: string | undefined,
): ((framing: Framing, rules: ReadRules) => Value | Failure) | Failure {
  const schema = parseSchema(
    files.at(-1)?.text ?? "",
    (name) => files.find((file) => file.name === name)?.text,
  );
  if (schema instanceof Failure) return schema;
  const wanted = message === undefined ? undefined : messageNamed(schema, message);
  if (message !== undefined && !wanted) return invalid(`it has no message ${quote(message)}`);
  return ({ registry, body }, rules) => {
    const reader = protobuf.Reader.create(body);
    const type = registry === "confluent" ? indexed(schema, reader) : referred(schema, reader, wanted);
    if (!type) return invalid("It names a message that its schema does not have");
    if (wanted && type !== wanted)
      return invalid(`It is a ${type.fullName.slice(1)}, and the source reads ${wanted.fullName.slice(1)}`);
    return transcodeProtobuf(type, body.subarray(reader.pos), rules);
  };
}

/** Confluent writes a count and then the message's index at each level. A count of zero stands for the first. */
function indexed({ messages }: ProtobufSchema, reader: protobuf.Reader): protobuf.Type | undefined {
  try {
    const count = reader.sint32();
    let type = count < 0 ? undefined : messages[count === 0 ? 0 : reader.sint32()];
    for (let level = 1; type && level < count; level++) type = messagesIn(type)[reader.sint32()];
    return type;
  } catch {
    return undefined;
  }
}

/** Apicurio may write a delimited message first, whose one field is the type's name. */
function referred(
  schema: ProtobufSchema,
  reader: protobuf.Reader,
  wanted: protobuf.Type | undefined,
): protobuf.Type | undefined {
  const [size = 0, tag, nameSize] = reader.buf;
  const name = tag === 0x0a && nameSize === size - 2 ? reader.buf.subarray(3, 1 + size) : undefined;
  const type = name && messageNamed(schema, Buffer.from(name).toString());
  if (type) reader.skip(1 + size);
  return type ?? wanted ?? (schema.messages.length === 1 ? schema.messages[0] : undefined);
}

function messageNamed({ root, messages }: ProtobufSchema, name: string): protobuf.Type | undefined {
  const found = (messages[0]?.parent ?? root).lookup(name, [protobuf.Type]);
  return found instanceof protobuf.Type ? found : undefined;
}

function messagesIn(namespace: protobuf.NamespaceBase): protobuf.Type[] {
  return namespace.nestedArray.filter((nested) => nested instanceof protobuf.Type);
}

/** An import that is not found does no harm unless a field needs it: many only declare options. */
function parseSchema(main: string, imported: (name: string) => string | undefined): ProtobufSchema | Failure {
  const root = new protobuf.Root();
  const parse = (text: string) => protobuf.parse(text.replace(/^\uFEFF/, ""), root, AS_WRITTEN);
  const missing: string[] = [];
  try {
    const first = parse(main);
    const messages = messagesIn(first.package === undefined ? root : root.define(first.package));
    const names = new Set(first.imports);
    for (const name of names) {
      if (names.size > MAX_FILES) return invalid(`it imports over ${MAX_FILES} files`);
      const wellKnown = protobuf.common.get(name)?.nested;
      const builtIn = BUILT_IN.has(name) ? `syntax = "proto3"; ${BUILT_IN.get(name)}` : undefined;
      const text = wellKnown ? undefined : (imported(name) ?? builtIn);
      if (wellKnown) root.addJSON(wellKnown);
      else if (text === undefined) missing.push(name);
      else for (const next of parse(text).imports ?? []) names.add(next);
    }
    root.resolveAll();
    return { root, messages };
  } catch (error) {
    const hint = missing.length > 0 ? `. Its import ${quote(missing.join(", "), 200)} was not found` : "";
    return invalid((error as Error).message.slice(0, 300) + hint);
  }
}
