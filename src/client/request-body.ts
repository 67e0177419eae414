import { serialize } from "bson";
import { ARRAY, OBJECT } from "../model/codec/bson-types.js";
import { ByteWriter } from "../model/codec/byte-writer.js";
import { reused } from "../model/codec/reused.js";
import type { Encoding } from "../model/wire/request-context.js";
import type { PreparedOperation } from "./prepared-operation.js";

const out = reused(new ByteWriter(16 * 1024));

/** The body of a write or of a writer's batch: `head`, the programs, and the operations, all in `encoding`. */
export function encodeRequest(
  head: object,
  operations: readonly PreparedOperation[],
  encoding: Encoding,
  returnDocument = false,
): Buffer {
  const programs: Record<string, string> = {};
  for (const { program } of operations)
    if (program?.source !== undefined) programs[program.name] = program.source;
  const fields = Object.keys(programs).length > 0 ? { ...head, programs } : head;
  out.reset();
  if (encoding === "json") writeJson(fields, operations, returnDocument);
  else writeBson(fields, operations, returnDocument);
  return out.take();
}

function writeJson(fields: object, operations: readonly PreparedOperation[], returnDocument: boolean): void {
  out.text(`${JSON.stringify(fields).slice(0, -1)},"operations":[`);
  operations.forEach(({ uri, action, program, document }, index) => {
    // A canonical URI needs no escapes.
    let text = `${index > 0 ? "," : ""}{"uri":"${uri}","action":${JSON.stringify(action)}`;
    if (program !== undefined) text += `,"program":${JSON.stringify(program.name)}`;
    if (returnDocument) text += ',"return_document":true';
    out.text(document === undefined ? text : `${text},"document":`);
    if (document !== undefined) out.copy(document);
    out.text("}");
  });
  out.text("]}");
}

function writeBson(fields: object, operations: readonly PreparedOperation[], returnDocument: boolean): void {
  out.copy(serialize(fields).subarray(0, -1));
  out.element(ARRAY, "operations");
  const list = out.open();
  operations.forEach(({ uri, action, program, document }, index) => {
    out.item(OBJECT, index);
    const start = out.length;
    out.copy(
      serialize({
        uri,
        action,
        program: program?.name,
        return_document: returnDocument || undefined,
      }).subarray(0, -1),
    );
    if (document !== undefined) {
      out.element(OBJECT, "document");
      out.copy(document);
    }
    out.close(start);
  });
  out.close(list);
  out.close(0);
}
