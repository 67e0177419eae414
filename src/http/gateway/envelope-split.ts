import type { Address } from "../../model/address.js";
import {
  answerFull,
  AnswerWriter,
  encodeResult,
  MAX_ANSWER_DOCUMENT_BYTES,
  wireResult,
  type WireResult,
  withoutDocument,
} from "../../model/wire/answers.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { reused } from "../../model/codec/reused.js";
import type { EnvelopeReader, Piece } from "../../model/wire/envelope-reader.js";
import { badField, type ItemList, readBody } from "../../model/wire/envelope.js";
import { Failure, invalid } from "../../model/failure.js";
import { missingUri, readAddress } from "../../model/wire/operation-reader.js";
import { failed, type Transaction } from "../../model/operation.js";
import { readUris } from "../../model/wire/read-request.js";
import { type Encoding, type RequestLimits, RequestProblem } from "../../model/wire/request-context.js";
import { readWriteEnvelope } from "../../model/wire/write-request.js";

/** One operation or URI of a request, as it was sent. Only its address has been read. */
export interface RequestItem {
  readonly address: Address | Failure;
  readonly piece: Piece;
}

export interface SplitRequest {
  readonly items: readonly RequestItem[];
  /** The request with only these items. Every other byte is the caller's. */
  bodyOf(items: readonly RequestItem[]): Buffer;
}

interface SplitWrite extends SplitRequest {
  readonly transaction: Transaction | undefined;
}

/** One result of an answer, as it was sent. */
export interface AnswerItem {
  readonly bytes: Buffer;
  /** What its document takes of the answer's limit; 0 without one. */
  readonly documentBytes: number;
  readonly head: WireResult;
}

const scratch = reused(new ByteWriter(16 * 1024));
const writers = { json: new AnswerWriter("json"), bson: new AnswerWriter("bson") };

/** Refuses the same requests as `parseWriteRequest`, and needs to know no Store. */
export function splitWriteRequest(
  body: Buffer,
  encoding: Encoding,
  limits: RequestLimits,
): SplitWrite | RequestProblem {
  const envelope = readWriteEnvelope(body, encoding, limits, (reader) => readItem(reader, findAddress));
  if (envelope instanceof RequestProblem) return envelope;
  return { transaction: envelope.transaction, ...split(body, encoding, envelope.list) };
}

export function splitReadRequest(
  body: Buffer,
  encoding: Encoding,
  limits: RequestLimits,
): SplitRequest | RequestProblem {
  const list = readUris(body, encoding, limits, (reader) => readItem(reader, readAddress));
  return list instanceof RequestProblem ? list : split(body, encoding, list);
}

function readItem(
  reader: EnvelopeReader,
  addressIn: (reader: EnvelopeReader) => Address | Failure,
): RequestItem {
  reader.kind();
  const start = reader.at;
  const address = addressIn(reader);
  return { address, piece: reader.pieceFrom(start) };
}

function findAddress(reader: EnvelopeReader): Address | Failure {
  if (reader.kind() !== "object") {
    reader.skip();
    return invalid('An operation must be an object with a "uri" and an "action"');
  }
  let address: Address | Failure | undefined;
  reader.enter();
  for (let name = reader.field(); name !== undefined; name = reader.field()) {
    if (name === "uri" && address === undefined) address = readAddress(reader);
    else reader.skip();
  }
  return address ?? missingUri();
}

function split(body: Buffer, encoding: Encoding, list: ItemList<RequestItem>): SplitRequest {
  const json = encoding === "json";
  const bodyOf = (items: readonly RequestItem[]): Buffer => {
    if (items.length === list.items.length && items.every((item, index) => item === list.items[index]))
      return body;
    scratch.copy(body, 0, list.start);
    if (json) scratch.text("[");
    else scratch.open();
    items.forEach(({ piece }, index) => {
      if (!json) scratch.item(piece.type, index);
      else if (index > 0) scratch.text(",");
      scratch.copy(piece.bytes);
    });
    if (json) scratch.text("]");
    else scratch.close(list.start);
    scratch.copy(body, list.end);
    if (!json) scratch.patchInt32(0, scratch.length);
    return scratch.take();
  };
  return { items: list.items, bodyOf };
}

/** The results of a write's or a read's answer, or why it is none. */
export function splitAnswer(body: Buffer, encoding: Encoding): AnswerItem[] | Failure {
  const items = readBody(body, encoding, Infinity, (reader) => {
    let results: AnswerItem[] | undefined;
    for (let name = reader.field(); name !== undefined; name = reader.field()) {
      if (name !== "results" || reader.kind() !== "array") {
        reader.skip();
        continue;
      }
      results = [];
      for (reader.enter(); reader.item();) {
        const result = readResult(reader);
        if (result === undefined) return badField("results", "holds something that is no result");
        results.push(result);
      }
    }
    return results ?? badField("results", "is missing");
  });
  return items instanceof RequestProblem
    ? new Failure("INTERNAL", `The answer cannot be read: ${items.message}`)
    : items;
}

function readResult(reader: EnvelopeReader): AnswerItem | undefined {
  if (reader.kind() !== "object") return undefined;
  const start = reader.at;
  let status, duplicate;
  let documentBytes = 0;
  reader.enter();
  for (let name = reader.field(); name !== undefined; name = reader.field()) {
    reader.kind();
    const valueStart = reader.at;
    if (name === "status") status = reader.word() as WireResult["status"] | undefined;
    else if (name === "duplicate") duplicate = reader.boolean();
    else reader.skip();
    if (name === "document") documentBytes = reader.at - valueStart;
  }
  if (status === undefined) return undefined;
  return {
    bytes: reader.pieceFrom(start).bytes,
    documentBytes,
    head: duplicate ? { status, duplicate } : { status },
  };
}

/** One answer from the results of several, and failures in the place of those that never came. */
export function joinAnswer(
  items: readonly (AnswerItem | Failure)[],
  encoding: Encoding,
  maxDocumentBytes = MAX_ANSWER_DOCUMENT_BYTES,
): Buffer {
  const answer = writers[encoding];
  let roomBytes = maxDocumentBytes;
  answer.begin();
  for (const item of items) {
    if (item instanceof Failure) {
      answer.add(encodeResult(wireResult(failed(item)), encoding));
      continue;
    }
    roomBytes -= item.documentBytes;
    const fits = item.documentBytes === 0 || roomBytes >= 0;
    answer.add(
      fits ? item.bytes : encodeResult(withoutDocument(item.head, answerFull(maxDocumentBytes)), encoding),
    );
  }
  return answer.end();
}
