// Turning a large body into documents, or many documents into an answer, can take seconds, and the process answers
// nobody meanwhile. So both are done in steps, with a turn of the event loop every few milliseconds. Small
// ones, which are nearly all, are done at once and make no promise. Large ones take turns, since what one has half
// made is not yet counted by the budget.

import type { Caller } from "../actors/ports/store-port.js";
import { atOnce, type Steps } from "../model/codec/steps.js";
import type { Dialect } from "../model/document.js";
import type { Clock } from "../model/environment.js";
import { Failure, tooLarge } from "../model/failure.js";
import { noRoomFor } from "../model/memory-budget.js";
import { type Operation, operationBytes, type ReadResult, type Result } from "../model/operation.js";
import { answerInSteps } from "../model/wire/answers.js";
import { encodePage } from "../model/wire/page-answer.js";
import { type Encoding, RequestProblem } from "../model/wire/request-context.js";
import type { Unread } from "../model/wire/write-request.js";
import type { Services } from "./services.js";

/** The costliest body or answer of this size takes about a quarter of a second. */
export const PACED_BYTES = 2 * 1024 * 1024;
const SLICE_MS = 10;
/** BSON can be six times its JSON. A request may grow by this much whatever the budget. */
const ALLOWED_GROWTH = 1.5;

interface Parsed {
  readonly operations: (Operation | Failure)[];
}

/**
 * Parses a request and passes it to `use`. A transport must hold back the later requests of a connection while one of
 * over `PACED_BYTES` is under way, or they would pass it.
 */
export function whenParsed<Request extends Parsed, Answer>(
  services: Services,
  { bytes, caller }: { readonly bytes: Buffer; readonly caller: Caller },
  parse: (unread: Unread[] | undefined) => Request | RequestProblem,
  use: (request: Request) => Answer | Promise<Answer>,
): Answer | RequestProblem | Promise<Answer | Failure> {
  const unread = bytes.length > PACED_BYTES ? [] : undefined;
  const request = parse(unread);
  if (request instanceof RequestProblem) return request;
  if (!unread) return use(request);
  return services.largeCodings
    .add(() => readAll(services, request, unread, bytes.length, caller))
    .then<Answer | Failure>((failure) => failure ?? use(request));
}

async function readAll(
  { admission, environment, requestContext }: Services,
  { operations }: Parsed,
  unread: readonly Unread[],
  bodyBytes: number,
  caller: Caller,
): Promise<Failure | undefined> {
  const maxBytes = Math.max(
    requestContext.limits.maxRequestBytes * ALLOWED_GROWTH,
    admission.budget.limitBytes / 2,
  );
  const pace = new Pace(environment.clock);
  let bytes = 0;
  for (const steps of unread) {
    const operation = await runPaced(steps, pace);
    operations.push(operation);
    if (operation instanceof Failure) continue;
    bytes += operationBytes(operation);
    if (bytes > maxBytes) {
      return tooLarge(
        `The first ${operations.length} operations take ${bytes} bytes once parsed, and a request may take ` +
          `${maxBytes} (see memory.budget). Nothing was written; split it.`,
      );
    }
    const refusal = holdParsed(caller, bodyBytes + bytes);
    if (refusal) return refusal;
  }
  return undefined;
}

/** Has the request's lease cover its body and its parsed documents, or says why it cannot. */
export function holdParsed({ memory }: Caller, bytes: number): Failure | undefined {
  const fits = !memory || bytes <= memory.bytes || memory.tryResize(bytes);
  return fits ? undefined : noRoomFor("This request", memory, bytes);
}

/** Undefined for an answer that is small enough to encode at once. */
export function encodeIfLarge(
  services: Services,
  results: readonly (Result | ReadResult)[],
  encoding: Encoding,
  dialectAt: (index: number) => Dialect,
): Promise<Buffer> | undefined {
  let bytes = 0;
  for (const result of results) if ("document" in result) bytes += result.document?.length ?? 0;
  if (bytes <= PACED_BYTES) return undefined;
  const steps = answerInSteps(results, encoding, dialectAt, services.maxAnswerDocumentBytes, bytes);
  return inTurn(services, steps);
}

/** Runs steps that read or write about that many bytes. */
export function paced<Result>(
  services: Services,
  bytes: number,
  steps: Steps<Result>,
): Result | Promise<Result> {
  return bytes <= PACED_BYTES ? atOnce(steps) : inTurn(services, steps);
}

export function pacedPage(services: Services, ...page: Parameters<typeof encodePage>) {
  const bytes = page[0].reduce((sum, { document }) => sum + document.length, 0);
  return paced(services, bytes, encodePage(...page));
}

function inTurn<Result>({ largeCodings, environment }: Services, steps: Steps<Result>): Promise<Result> {
  return largeCodings.add(() => runPaced(steps, new Pace(environment.clock)));
}

async function runPaced<Result>(steps: Steps<Result>, pace: Pace): Promise<Result> {
  for (;;) {
    if (pace.isDue) await pace.rest();
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** It is due at first, since whatever came before has had its share of this turn. */
class Pace {
  readonly #clock: Clock;
  #untilMs = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isDue(): boolean {
    return this.#clock.elapsedMs() >= this.#untilMs;
  }

  async rest(): Promise<void> {
    await new Promise<void>((resolve) => this.#clock.defer(resolve));
    this.#untilMs = this.#clock.elapsedMs() + SLICE_MS;
  }
}
