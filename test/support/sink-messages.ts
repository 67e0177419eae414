import { fileURLToPath } from "node:url";
import protobuf from "protobufjs";

const schema = protobuf.loadSync(fileURLToPath(new URL("../../src/grpc/sink.proto", import.meta.url)));

/** The value of a record on one of Sink's topics. Kind 1 is a write, and 2 a delete. */
export function sinkRecord(kind: 1 | 2, operation: object) {
  const type = schema.lookupType(kind === 1 ? "WriteOperation" : "DeleteOperation");
  return Buffer.concat([Buffer.from("SNKQ\x02"), Buffer.from([kind]), type.encode(operation).finish()]);
}
