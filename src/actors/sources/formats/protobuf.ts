import { invariant } from "../../../model/invariant.js";
import type { Format } from "./format.js";
import { framingOf } from "./framing.js";
import { RegistryDecoder } from "./registry-decoder.js";
import { isPrintable } from "./scalars.js";

export const protobuf: Format = {
  takes: ["schema", "message", "registry", "types"],
  needsSchema: true,
  async open({ schema, message }, context) {
    if (schema !== undefined)
      return (await import("./protobuf-schema.js")).fileProtobufDecoder(schema, message, context);
    invariant(context.registry !== undefined, "Protobuf has a schema file or a registry");
    return new RegistryDecoder(context.registry, context, { type: "protobuf", message });
  },
  passesFor: ["string"],
  recognise({ bytes, headers, part }) {
    const framing = framingOf(bytes, headers, part);
    if (!framing)
      return !isPrintable(bytes) && areFields(bytes, 0)
        ? { what: "bare Protobuf", needs: "its .proto file" }
        : undefined;
    // The indexes of the message come first: their count, doubled, and a byte for each.
    const { body, id } = framing;
    const count = body[0] ?? 1;
    return count % 2 === 0 && areFields(body, 1 + count / 2)
      ? { what: `Protobuf in schema registry framing (schema ${id})`, needs: "a `registry`" }
      : undefined;
  },
};

/** Whether the bytes from `start` are some fields of the wire format, and end with the last of them. */
function areFields(bytes: Buffer, start: number): boolean {
  let at = start;
  const varint = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = bytes[at++] ?? 0;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
  while (at < bytes.length) {
    const tag = varint();
    const wireType = tag % 8;
    if (tag < 8 || ![0, 1, 2, 5].includes(wireType)) return false;
    const size = wireType === 1 ? 8 : wireType === 5 ? 4 : varint();
    if (wireType !== 0) at += size;
  }
  return at === bytes.length && at > start;
}
