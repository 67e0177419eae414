import { type Failure, invalid } from "../failure.js";

const RECEIPT_VERSION = 1;

/** All that a lookup needs, so that nothing is stored for a receipt. */
export interface Receipt {
  readonly store: string;
  /** A digest of the cluster and topic. */
  readonly log: string;
  readonly partition: number;
  readonly acceptedAtMs: number;
  /** The record's dead letter, if it gets one, lies at or after this offset. */
  readonly lettersFrom: number;
  readonly offset: number;
}

/** A receipt is this followed by the offset, so the records of one append share it. */
export function receiptPrefix(receipt: Omit<Receipt, "offset">): string {
  const { store, log, partition, acceptedAtMs, lettersFrom } = receipt;
  return `${RECEIPT_VERSION}~${store}~${log}~${acceptedAtMs.toString(36)}~${lettersFrom}~${partition}~`;
}

const RECEIPT = /^1~([a-z0-9][a-z0-9._-]*)~([\w-]+)~([0-9a-z]{1,10})~(\d{1,15})~(\d{1,9})~(\d{1,15})$/;

export function parseReceipt(text: string): Receipt | Failure {
  const [, store, log, acceptedAt, lettersFrom, partition, offset] = RECEIPT.exec(text) ?? [];
  if (store === undefined || log === undefined || acceptedAt === undefined) {
    const version = Number(/^(\d{1,6})~/.exec(text)?.[1]);
    return version > RECEIPT_VERSION
      ? invalid(`The receipt has format version ${version}, and this Sluice reads ${RECEIPT_VERSION}.`)
      : invalid("That is no receipt. Pass the `receipt` of an ACCEPTED result unchanged.");
  }
  return {
    store,
    log,
    acceptedAtMs: parseInt(acceptedAt, 36),
    lettersFrom: Number(lettersFrom),
    partition: Number(partition),
    offset: Number(offset),
  };
}
