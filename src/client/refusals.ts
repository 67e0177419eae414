import { invalid } from "../model/failure.js";
import { SluiceError } from "./errors.js";
import type { PreparedOperation } from "./prepared-operation.js";

/** The server refused the batch for what it holds, before it wrote anything. */
export function refusesContent({ status, outcomeUnknown }: SluiceError): boolean {
  return !outcomeUnknown && (status === 400 || status === 413);
}

/** Which operation made the server refuse the batch. */
export function refusedIndex(
  error: SluiceError,
  operations: readonly PreparedOperation[],
): number | undefined {
  if (!refusesContent(error)) return undefined;
  if (typeof error.problem?.["index"] === "number") return error.problem["index"];
  return error.status === 413 && operations.length === 1 ? 0 : undefined;
}

/** Buffered operations that can never be logged. Nobody awaits them, so they are reported later. */
export class Refusals {
  #first: SluiceError | undefined;
  #count = 0;

  add(operation: PreparedOperation, error: SluiceError): void {
    this.#first ??= new SluiceError(invalid(`${operation.uri}: ${error.message}`), error);
    this.#count++;
  }

  /** Throws if any were added since the last report. */
  report(): void {
    const first = this.#first;
    if (first === undefined) return;
    const message = `Of the buffered operations ${this.#count} could not be logged; the others were. The first is ${first.message}`;
    this.#first = undefined;
    this.#count = 0;
    throw new SluiceError(invalid(message), first);
  }
}
