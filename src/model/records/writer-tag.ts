import { type Failure, invalid } from "../failure.js";

export const WRITER_HEADER = "sluice-writer";

/** Names one record of one writer's batch, however many copies of it the Log holds. */
export interface WriterTag {
  /** The writer's id with its incarnation. */
  readonly writer: string;
  readonly sequence: number;
  readonly rank: number;
}

/** Of two records of one writer. */
export function isAfter(a: Omit<WriterTag, "writer">, b: Omit<WriterTag, "writer">): boolean {
  return a.sequence === b.sequence ? a.rank > b.rank : a.sequence > b.sequence;
}

/** The record's value states the format version of this header too. */
export function writerTagText({ writer, sequence, rank }: WriterTag): string {
  return `${writer}/${sequence}/${rank}`;
}

const TAG = /^([!-.0-~]{1,64})\/(\d{1,15})\/(\d{1,9})$/;

export function parseWriterTag(header: Buffer): WriterTag | Failure {
  const [, writer, sequence, rank] = TAG.exec(header.toString("latin1")) ?? [];
  if (writer === undefined) return invalid(`The \`${WRITER_HEADER}\` header is not one that Sluice wrote.`);
  return { writer, sequence: Number(sequence), rank: Number(rank) };
}
