import { hash } from "node:crypto";
import { z } from "zod";
import { groundsSchema } from "../../model/codec/stored-json.js";
import { FAILURE_CODES, Failure, tooLarge } from "../../model/failure.js";
import { APPLIED, failed, type Result } from "../../model/operation.js";
import type { RowFormat } from "../../storage/row-table.js";

/** What one row keeps of returned documents, and again of failures' messages. */
const KEPT_BYTES = 1024 * 1024;
/** The most that a row's text takes: its documents in base64, and its messages. */
export const MAX_ROW_BYTES = Math.ceil((KEPT_BYTES * 4) / 3) + KEPT_BYTES;
const ROW_KEY_LENGTH = 22;
export const LIFE_BYTES = 6;
/** Of `<row key>.<life>`. */
export const NAME_LENGTH = 31;

export const NOT_KEPT = tooLarge(
  `It was applied before, and a key keeps ${KEPT_BYTES} bytes of returned documents; read this one instead`,
);

const failureSchema = z.tuple([z.enum(FAILURE_CODES), z.string()]);
const answerSchema = z.union([
  /** Applied, with nothing more to say. */
  z.literal(1),
  /** Not final yet. */
  z.null(),
  /** Accepted: the place of the receipt's prefix in `prefixes`, and the offset of the copy that counts. */
  z.tuple([z.int(), z.int()]),
  z.object({ failure: failureSchema, grounds: groundsSchema.optional() }),
  z.object({
    duplicate: z.literal(true).optional(),
    /** In base64. */
    document: z.string().optional(),
    added_id: z.literal(true).optional(),
    document_failure: z.union([failureSchema, z.literal("not_kept")]).optional(),
  }),
]);

const bindingSchema = z.object({
  /** Random, since a key can be bound again after it has expired, while the earlier binding's marks are still about. */
  life: z.string(),
  fingerprint: z.string(),
  operations: z.int(),
  /** From then on the key is free. */
  until_ms: z.number(),
  /** From then on the row may be swept away. */
  kept_ms: z.number(),
  /** How many operations have their answer. */
  answered: z.int(),
  /** Empty when none has one, and when all were applied with nothing more to say. */
  answers: z.array(answerSchema),
  prefixes: z.array(z.string()),
  /** Of the documents and of the messages among the answers. */
  document_bytes: z.int(),
  message_bytes: z.int(),
});

/** A key's row: the request that the key is bound to, and the final answers so far. An answer never changes. */
export type Binding = z.infer<typeof bindingSchema>;
type Answer = z.infer<typeof answerSchema>;

export const BINDING_FORMAT: RowFormat<Binding> = {
  table: "keys",
  name: "The idempotency key",
  schemas: { 1: bindingSchema },
  unreadable: (message) => new Failure("INTERNAL", message, true),
};

export function rowKeyOf(key: string): string {
  return hash("sha256", key, "base64url").slice(0, ROW_KEY_LENGTH);
}

/** Marks and records refer to a binding by this name. */
export function nameOf(rowKey: string, { life }: Binding): string {
  return `${rowKey}.${life}`;
}

export function rowKeyIn(name: string): string {
  return name.slice(0, ROW_KEY_LENGTH);
}

export function isComplete({ answered, operations }: Binding): boolean {
  return answered === operations;
}

export function hasAnswer(binding: Binding, index: number): boolean {
  return isComplete(binding) || (binding.answers[index] ?? null) !== null;
}

export function answerAt(binding: Binding, index: number): Result | undefined {
  const answer = binding.answers[index] ?? (isComplete(binding) ? 1 : undefined);
  if (answer === undefined) return undefined;
  if (answer === 1) return APPLIED;
  if (Array.isArray(answer))
    return { status: "ACCEPTED", receipt: `${binding.prefixes[answer[0]]}${answer[1]}` };
  if ("failure" in answer) return failed(new Failure(...answer.failure, false, false, answer.grounds));
  const { duplicate, document, added_id: addedId, document_failure: left } = answer;
  return {
    status: "APPLIED",
    ...(duplicate && { duplicate }),
    ...(document !== undefined && { document: Buffer.from(document, "base64") }),
    ...(addedId && { addedId }),
    ...(left && { documentDropped: left === "not_kept" ? NOT_KEPT : new Failure(...left) }),
  };
}

/** Gives these results to the operations that have no answer yet. With none such, it is the same object. */
export function withAnswers(binding: Binding, results: ReadonlyMap<number, Result>): Binding {
  let next: Binding | undefined;
  for (const [index, result] of results) {
    if (index >= binding.operations || hasAnswer(binding, index)) continue;
    next ??= {
      ...binding,
      answers: Array.from({ length: binding.operations }, (_, at) => binding.answers[at] ?? null),
      prefixes: [...binding.prefixes],
    };
    next.answers[index] = storedAnswer(result, next);
    next.answered++;
  }
  if (next?.answers.every((answer) => answer === 1)) next.answers = [];
  return next ?? binding;
}

/** Takes what the answer needs from the binding's allowances. */
function storedAnswer(result: Result, binding: Binding): Answer {
  if (result === APPLIED) return 1;
  if ("failure" in result) {
    const { code, message, grounds } = result.failure;
    binding.message_bytes += Buffer.byteLength(grounds ? message + JSON.stringify(grounds) : message);
    const fits = binding.message_bytes <= KEPT_BYTES;
    return fits ? { failure: [code, message], grounds } : { failure: [code, `it failed with ${code}`] };
  }
  if (result.status === "ACCEPTED") {
    const cut = result.receipt.lastIndexOf("~") + 1;
    const prefix = result.receipt.slice(0, cut);
    const known = binding.prefixes.indexOf(prefix);
    return [known === -1 ? binding.prefixes.push(prefix) - 1 : known, Number(result.receipt.slice(cut))];
  }
  const { duplicate, document, addedId, documentDropped: left } = result;
  if (left instanceof Failure) return { duplicate, document_failure: [left.code, left.message] };
  if (left || (document && binding.document_bytes + document.length > KEPT_BYTES))
    return { duplicate, document_failure: "not_kept" };
  binding.document_bytes += document?.length ?? 0;
  return duplicate || document ? { duplicate, document: document?.toString("base64"), added_id: addedId } : 1;
}
