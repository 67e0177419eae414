import { Failure, invalid } from "../../../model/failure.js";
import { invariant } from "../../../model/invariant.js";
import type { Format } from "./format.js";
import { framingOf } from "./framing.js";
import { RegistryDecoder } from "./registry-decoder.js";
import { isPrintable } from "./scalars.js";

export const avro: Format = {
  takes: ["schema", "registry", "types"],
  needsSchema: true,
  async open({ schema }, context) {
    if (schema === undefined) {
      invariant(context.registry !== undefined, "Avro has a schema file or a registry");
      return new RegistryDecoder(context.registry, context, { type: "avro" });
    }
    const text = context.file(schema);
    if (text instanceof Failure) return text;
    const read = (await import("./avro-transcoder.js")).avroReader([text]);
    return read instanceof Failure ? invalid(`is no Avro schema: ${read.message}`) : { read };
  },
  passesFor: ["string"],
  // Avro has no marks of its own, so it is what is left of binary records.
  recognise({ bytes, headers, part }) {
    const framing = framingOf(bytes, headers, part);
    if (framing) return { what: `schema registry framing (schema ${framing.id})`, needs: "a `registry`" };
    return isPrintable(bytes)
      ? undefined
      : { what: "binary data, perhaps bare Avro", needs: "its schema file" };
  },
};
