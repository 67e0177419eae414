import { LRUCache } from "lru-cache";
import { Failure, invalid, unavailable } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import type { RegisteredSchema, SchemaId, SchemaRegistry } from "../schema-registry.js";
import { readJson } from "./documents.js";
import type { Decoder, FormatContext, Headers, Part, ReadRules, Value } from "./format.js";
import { type Framing, framingOf } from "./framing.js";

type ReadFramed = (framing: Framing, rules: ReadRules) => Value | Failure;

interface SchemaType {
  readonly title: string;
  compile(schema: RegisteredSchema, message: string | undefined): Promise<ReadFramed | Failure>;
}

const CACHED_SCHEMAS = 1000;
/** An id is a signed 32-bit integer. A registry answers a larger number as it does a wrong URL, which is an outage. */
const MAX_SCHEMA_ID = 2 ** 31 - 1;

/** By the registry's `schemaType` in lower case, which is the format's name. A library loads when a schema needs it. */
const SCHEMA_TYPES: Readonly<Record<"avro" | "protobuf" | "json", SchemaType>> = {
  avro: {
    title: "Avro",
    async compile({ files }) {
      const { avroReader } = await import("./avro-transcoder.js");
      const read = avroReader(files.map(({ text }) => text));
      return read instanceof Failure ? read : ({ body }, rules) => read(body, rules);
    },
  },
  protobuf: {
    title: "Protobuf",
    compile: async ({ files }, message) =>
      (await import("./protobuf-schema.js")).framedProtobufReader(files, message),
  },
  json: { title: "JSON", compile: () => Promise.resolve(({ body }, rules) => readJson(body, rules)) },
};

type Wanted = { readonly type?: keyof typeof SCHEMA_TYPES; readonly message?: string | undefined };

/** Reads records that each name their schema in a registry. Without a `type` it reads whichever the registry says. */
export class RegistryDecoder implements Decoder {
  readonly #registry: SchemaRegistry;
  readonly #part: Part;
  readonly #subject: string;
  readonly #wanted: Wanted;
  /** An id never changes its schema, so an entry never goes stale. */
  readonly #schemas = new LRUCache<SchemaId, { format: string; read: ReadFramed | Failure }>({
    max: CACHED_SCHEMAS,
  });
  readonly #loading = new Map<SchemaId, Promise<Failure | undefined>>();

  constructor(registry: SchemaRegistry, { part, topic }: FormatContext, wanted: Wanted = {}) {
    this.#registry = registry;
    this.#part = part;
    this.#subject = `${topic}-${part}`;
    this.#wanted = wanted;
  }

  load(bytes: Buffer, headers: Headers): Promise<Failure | undefined> | undefined {
    const id = framingOf(bytes, headers, this.#part)?.id;
    if (id === undefined || isImpossible(id) || this.#schemas.get(id)) return undefined;
    let loading = this.#loading.get(id);
    if (!loading) this.#loading.set(id, (loading = this.#fetch(id).finally(() => this.#loading.delete(id))));
    return loading;
  }

  read(bytes: Buffer, rules: ReadRules, headers: Headers): Value | Failure {
    const framing = framingOf(bytes, headers, this.#part);
    if (!framing)
      return invalid(
        "It lacks registry framing: a zero byte, then a schema id. Without that it needs a schema file",
      );
    const { id } = framing;
    if (isImpossible(id)) return invalid(`It names schema ${id}, and no id is over ${MAX_SCHEMA_ID}`);
    const read = this.#schemas.get(id)?.read ?? unavailable(`Schema ${id} is not loaded yet.`);
    return read instanceof Failure ? read : read(framing, rules);
  }

  /** The format of a record that has been read, by its schema. */
  formatOf(bytes: Buffer, headers: Headers): string | undefined {
    const framing = framingOf(bytes, headers, this.#part);
    return framing && this.#schemas.get(framing.id)?.format;
  }

  async #fetch(id: SchemaId): Promise<Failure | undefined> {
    const schema = await this.#registry.schema(id, this.#subject);
    if (schema instanceof Failure) return schema;
    this.#schemas.set(id, { format: schema.type.toLowerCase(), read: await this.#compile(id, schema) });
    return undefined;
  }

  async #compile(id: SchemaId, schema: RegisteredSchema): Promise<ReadFramed | Failure> {
    const [format, type] =
      Object.entries(SCHEMA_TYPES).find(([name]) => name === schema.type.toLowerCase()) ?? [];
    const is = `In the registry, schema ${id} is of type ${quote(schema.type)}`;
    if (!type) return invalid(`${is}, which Sluice cannot read`);
    const { type: wanted, message } = this.#wanted;
    if (wanted !== undefined && wanted !== format) {
      const setting = this.#part === "value" ? "format" : `${this.#part}_format`;
      return invalid(`${is}, not ${SCHEMA_TYPES[wanted].title}: set \`${setting}: ${format}\``);
    }
    const read = await type.compile(schema, message);
    return read instanceof Failure
      ? invalid(`Schema ${id} is not valid ${type.title}: ${read.message}`)
      : read;
  }
}

function isImpossible(id: SchemaId): boolean {
  return typeof id === "number" && id > MAX_SCHEMA_ID;
}
