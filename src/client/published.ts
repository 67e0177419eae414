import { Failure } from "../model/failure.js";
import type { Answer } from "./connection.js";
import { SluiceError } from "./errors.js";

export interface OffsetRange {
  readonly partition: number;
  readonly firstOffset: number;
  readonly lastOffset: number;
}

export interface Published {
  /** By partition. A repeat of a batch from long ago has none. */
  readonly offsets: OffsetRange[];
  /** All of it had been published before. */
  readonly duplicate: boolean;
}

interface WireRange {
  readonly partition: number;
  readonly first_offset: number;
  readonly last_offset: number;
}

/** Joins the answers to the batches of one `publish`. */
export function publishedOf(answers: readonly Answer[]): Published {
  const ranges = new Map<number, OffsetRange>();
  for (const { partition, first_offset, last_offset } of answers.flatMap(
    (answer) => answer["offsets"] as WireRange[],
  )) {
    ranges.set(partition, {
      partition,
      firstOffset: ranges.get(partition)?.firstOffset ?? first_offset,
      lastOffset: last_offset,
    });
  }
  return {
    offsets: [...ranges.values()].sort((a, b) => a.partition - b.partition),
    duplicate: answers.length > 0 && answers.every((answer) => answer["duplicate"] === true),
  };
}

/** The error of a later batch, as that of a whole `publish` whose first operations are in the Log. */
export function afterPublishing(published: number, error: SluiceError): SluiceError {
  const { code, outcomeUnknown, status, cause, problem } = error;
  const message = `The first ${published} operations were published. In the batch after them: ${error.message}`;
  const index = typeof problem?.["index"] === "number" ? { index: published + problem["index"] } : {};
  return new SluiceError(new Failure(code, message, false, outcomeUnknown), {
    status,
    cause,
    problem: { ...problem, ...index, published },
  });
}
