// Over HTTP a native command is a member of the body, and not an opaque payload. It is cut out as bytes, so that its
// numbers and the order of its fields reach the backend as they were sent.

import type { z } from "zod";
import * as Bson from "../model/codec/bson-types.js";
import { validateBson } from "../model/codec/bson-validator.js";
import { findElement, firstElement } from "../model/codec/bson-walker.js";
import { ByteWriter } from "../model/codec/byte-writer.js";
import { withoutField } from "../model/codec/document-rewrite.js";
import { documentFromJson } from "../model/codec/json-reader.js";
import { documentToJson } from "../model/codec/json-writer.js";
import type { Dialect, Document } from "../model/document.js";
import { Failure, invalid } from "../model/failure.js";
import { BadField } from "../service/refusal.js";
import { BSON_TYPE, type RouteRequest } from "./message.js";

/** The members of the body other than `command`. */
export function fieldsOf<Fields>(request: RouteRequest, shape: z.ZodType<Fields>): Fields | Failure {
  const body = bodyOf(request, request.encoding);
  if (body instanceof Failure) return body;
  const parsed = shape.safeParse(JSON.parse(documentToJson(withoutField(body, "command"), "json")));
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  const field = issue?.path.join(".") || "body";
  return new BadField("INVALID_ARGUMENT", field, `${field}: ${issue?.message}`);
}

/** The body's `command`, as a Store of the dialect takes it. Text stands for itself, as the lines of a bulk must. */
export function payloadOf(
  request: RouteRequest,
  dialect: Dialect,
): { contentType: string; payload: Buffer } | Failure {
  const body = bodyOf(request, dialect);
  if (body instanceof Failure) return body;
  const command = findElement(body, "command");
  if (!command) return { contentType: "", payload: Buffer.alloc(0) };
  if (command.type === Bson.OBJECT && dialect === "bson")
    return { contentType: BSON_TYPE, payload: command.value() };
  if (dialect === "bson" || (command.type !== Bson.OBJECT && command.type !== Bson.STRING))
    return new BadField("INVALID_ARGUMENT", "command", "command: must be an object");
  const text = command.type === Bson.STRING ? command.string() : documentToJson(command.value(), "json");
  return { contentType: "application/json", payload: Buffer.from(text) };
}

/** Lets a MongoDB query leave its verb out: with a `pipeline` it is an aggregate, and otherwise a find. */
export function withVerb(command: Document): Document {
  const first = firstElement(command);
  if (first.type === 0 || first.nameIs("find") || first.nameIs("aggregate")) return command;
  const out = new ByteWriter(command.length + 32);
  const start = out.open();
  out.element(Bson.STRING, findElement(command, "pipeline") ? "aggregate" : "find");
  out.string("");
  out.copy(command, 4, command.length - 1);
  out.close(start);
  return out.take();
}

function bodyOf({ bytes, encoding }: RouteRequest, dialect: Dialect): Document | Failure {
  const body =
    encoding === "json" ? documentFromJson(bytes, dialect) : (validateBson(bytes, dialect) ?? bytes);
  return body instanceof Failure ? invalid(`The body cannot be read: ${body.message}`) : body;
}
