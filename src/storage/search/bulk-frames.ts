import { isUtf8 } from "node:buffer";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { type Source, writeSource } from "./source-codec.js";

export interface BulkItem {
  readonly action: "create" | "index" | "delete";
  readonly id: string;
  /** From `conditionOf`, or empty. */
  readonly condition: string;
  /** Text must be one line of JSON. A delete has none. */
  readonly source?: Source | string | undefined;
}

/** Where an item's lines lie in the buffer that it shares with its neighbours. */
export interface Frame {
  readonly item: BulkItem;
  readonly buffer: ByteWriter;
  readonly start: number;
  readonly end: number;
}

const NEWLINE = 0x0a;
const HEADS = { create: '{"create":{"_id":', index: '{"index":{"_id":', delete: '{"delete":{"_id":' };
/** About what an action's line takes. */
const HEAD_BYTES = 128;

/** Items as the lines of a bulk. Documents go from BSON to these bytes, and never become strings. */
export function framesOf(items: readonly BulkItem[]): Frame[] {
  const buffer = new ByteWriter(items.reduce((total, item) => total + likelyBytes(item), 0));
  return items.map((item) => {
    const start = buffer.length;
    writeItem(buffer, item);
    return { item, buffer, start, end: buffer.length };
  });
}

/** The frames must follow one another in one buffer. */
export function bodyOf(frames: readonly Frame[]): Buffer {
  const body = frames[0]?.buffer.bytes.subarray(frames[0].start, frames.at(-1)?.end) ?? Buffer.alloc(0);
  // A feed can copy broken text that another program has stored in MongoDB. The cluster would refuse it.
  return isUtf8(body) ? body : Buffer.from(body.toString());
}

function likelyBytes({ source = "" }: BulkItem): number {
  return (
    HEAD_BYTES + (typeof source === "string" ? source.length : source.document.length + source.member.length)
  );
}

function writeItem(out: ByteWriter, { action, id, condition, source }: BulkItem): void {
  out.text(HEADS[action]);
  out.text(JSON.stringify(id));
  out.text(condition);
  out.text("}}\n");
  if (source === undefined) return;
  if (typeof source === "string") out.text(source);
  else writeSource(out, source);
  out.byte(NEWLINE);
}
