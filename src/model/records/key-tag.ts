import { type Failure, invalid } from "../failure.js";

export const KEY_HEADER = "sluice-key";

/** Names one operation of a keyed request, however many copies of it the Log holds. */
export interface KeyTag {
  /** The name of the key's binding. */
  readonly binding: string;
  readonly index: number;
  /** With the record's offset, the receipt of this copy. */
  readonly receiptPrefix: string;
}

/** The record's value states the format version of this header too. */
export function keyTagHeaders({ binding, index, receiptPrefix }: KeyTag): Record<string, Buffer> {
  return { [KEY_HEADER]: Buffer.from(`${binding}/${index}/${receiptPrefix}`, "latin1") };
}

const TAG = /^([\w-]{22}\.[\w-]{8})\/(\d{1,9})\/([!-~]{1,400}~)$/;

export function parseKeyTag(header: Buffer): KeyTag | Failure {
  const [, binding, index, receiptPrefix] = TAG.exec(header.toString("latin1")) ?? [];
  if (binding === undefined || receiptPrefix === undefined)
    return invalid(`The \`${KEY_HEADER}\` header is not one that Sluice wrote.`);
  return { binding, index: Number(index), receiptPrefix };
}
