import type { EnvelopeReader } from "../../model/wire/envelope-reader.js";
import { readBody } from "../../model/wire/envelope.js";
import { Failure } from "../../model/failure.js";
import { readAddress } from "../../model/wire/operation-reader.js";
import type { Encoding } from "../../model/wire/request-context.js";

/** The Store of the first operation in a writer's batch, for a gateway that passes the batch on unread. */
export function storeOfBatch(body: Buffer, encoding: Encoding): string | undefined {
  let store: string | undefined;
  const readUri = (reader: EnvelopeReader): void => {
    const address = readAddress(reader);
    if (!(address instanceof Failure)) store = address.store;
  };
  readBody(body, encoding, Infinity, (reader) =>
    readField(reader, "operations", () => {
      if (reader.kind() !== "array") return reader.skip();
      for (reader.enter(); reader.item();) {
        if (store === undefined && reader.kind() === "object") {
          reader.enter();
          readField(reader, "uri", () => readUri(reader));
        } else {
          reader.skip();
        }
      }
    }),
  );
  return store;
}

/** Consumes the rest of the object that the reader is in. */
function readField(reader: EnvelopeReader, wanted: string, read: () => void): void {
  for (let name = reader.field(); name !== undefined; name = reader.field()) {
    if (name === wanted) read();
    else reader.skip();
  }
}
