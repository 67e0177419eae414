import { LRUCache } from "lru-cache";
import type { SchemaRegistry } from "./schema-registry.js";
import type { BsonWalker } from "../../model/codec/bson-walker.js";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import { type AvroSchema, parseAvroSchema } from "./avro-schema.js";
import { transcodeAvro } from "./avro-transcoder.js";
import { type AvroInput, FRAME_BYTES, framedSchemaId, type ReadRules } from "./value-reader.js";

const CACHED_SCHEMAS = 1000;
/** An id is a signed 32-bit integer. A registry answers a larger number as it does a wrong URL, which is an outage. */
const MAX_SCHEMA_ID = 2 ** 31 - 1;

/** Records that are bare Avro, all of one schema. */
export function fixedAvro(text: string): AvroInput | Failure {
  const schema = parseAvroSchema([text]);
  if (schema instanceof Failure) return schema;
  return {
    framed: false,
    load: () => undefined,
    read: (bytes, rules) => transcodeAvro(schema, bytes, rules),
  };
}

/** Records that each name their schema by its id in a registry. */
export class RegistryAvro implements AvroInput {
  readonly framed = true;
  readonly #registry: SchemaRegistry;
  /** An id never changes its schema, so an entry never goes stale. */
  readonly #schemas = new LRUCache<number, AvroSchema | Failure>({ max: CACHED_SCHEMAS });
  readonly #loading = new Map<number, Promise<Failure | undefined>>();

  constructor(registry: SchemaRegistry) {
    this.#registry = registry;
  }

  load(bytes: Buffer | null): Promise<Failure | undefined> | undefined {
    const id = framedSchemaId(bytes);
    if (id === undefined || id > MAX_SCHEMA_ID || this.#schemas.get(id)) return undefined;
    let loading = this.#loading.get(id);
    if (!loading) this.#loading.set(id, (loading = this.#fetch(id)));
    return loading;
  }

  read(bytes: Buffer, rules: ReadRules): BsonWalker | Failure {
    const id = framedSchemaId(bytes);
    if (id === undefined)
      return invalid(
        "It lacks registry framing: a zero byte, then a schema id. Bare Avro needs a schema file",
      );
    if (id > MAX_SCHEMA_ID) return invalid(`It names schema ${id}, and no id is over ${MAX_SCHEMA_ID}`);
    const schema = this.#schemas.get(id) ?? unavailable(`Schema ${id} is not loaded yet.`);
    return schema instanceof Failure ? schema : transcodeAvro(schema, bytes.subarray(FRAME_BYTES), rules);
  }

  async #fetch(id: number): Promise<Failure | undefined> {
    const texts = await this.#registry.avroSchema(id);
    this.#loading.delete(id);
    if (texts instanceof Failure) return texts;
    const schema = parseAvroSchema(texts);
    this.#schemas.set(
      id,
      schema instanceof Failure ? invalid(`Schema ${id} is not valid Avro: ${schema.message}`) : schema,
    );
    return undefined;
  }
}
