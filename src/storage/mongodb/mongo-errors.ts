import { MongoError, MongoServerError, MongoWriteConcernError } from "mongodb";
import {
  type Failure,
  invalid,
  uniqueIndexViolation,
  overloaded,
  tooLarge,
  unavailable,
} from "../../model/failure.js";
import { type CommitOutcome, CONFLICT } from "../store.js";

export interface ItemError {
  readonly index: number;
  readonly code: number;
  readonly errmsg?: string;
  readonly keyPattern?: object;
  readonly collation?: object;
  readonly errInfo?: { readonly details?: unknown };
}

/**
 * `duplicate`: a unique index refused it, and only a read can tell whether the document itself is there.
 * `unparsed`: the server could not take the whole command, for a cause that lies in one of its items.
 */
export type Verdict =
  | CommitOutcome
  | { readonly kind: "duplicate"; readonly failure: Failure }
  | { readonly kind: "unparsed"; readonly failure: Failure };

const DUPLICATE_KEY = 11000;
/** What our statements raise on purpose when their condition fails. */
const CONVERSION_FAILURE = 241;
/** On `_id`, an overwrite raises it when the collection's collation has found the document of another key. */
const IMMUTABLE_FIELD = 66;
const WRITE_CONFLICT = 112;

const TOO_LARGE = new Set([
  10003, // CannotGrowDocumentInCappedNamespace
  10334, // BSONObjectTooLarge
  17280, // KeyTooLong
  17419, // too large after an update
  17420, // too large to upsert
]);

const BAD_NAME = new Set([
  73, // InvalidNamespace
  166, // CommandNotSupportedOnView
  167, // OptionNotSupportedOnView: it has a collation of its own
  13297, // DatabaseDifferCase
]);

const BAD_DOCUMENT = new Set([
  2, // BadValue
  15, // Overflow: nested too deeply
  22, // InvalidBSON
  52, // DollarPrefixedFieldName
  53, // InvalidIdField
  55, // InvalidDBRef
  56, // EmptyFieldName
  57, // DottedFieldName
  61, // ShardKeyNotFound
  IMMUTABLE_FIELD,
  121, // DocumentValidationFailure
  263, // OperationNotSupportedInTransaction
  378, // NonConformantBSON
  ...[171, 201, 16746, 7246301], // an index cannot take its arrays
  16766, // a hashed index cannot take an array
  ...[13026, 13027, 13067, 13068, 16755, 16756, 16804, 16808], // a geospatial index cannot take its value
  ...[16732, 16733, 17261, 17262], // a text index cannot take its text or language
]);

/** Raised while the server reads a command, before it runs any of it. */
const UNPARSED = new Set([15, 22, 378]);

/** Refusals that come before any work. A step-down or a timeout can come half-way, so they are not here. */
const REFUSED = new Set([
  13, // Unauthorized
  18, // AuthenticationFailed
  371, // UserWritesBlocked
  8000, // AtlasError: quota or access
]);

const OVERLOADED = new Set([
  146, // ExceededMemoryLimit
  365, // TemporarilyUnavailable
  388, // TransactionTooLargeForCache
  462, // IngressRequestRateLimitExceeded
]);

/** What an error of one item means for that item. */
export function judgeItem(error: ItemError): Verdict {
  const { code, keyPattern = {} } = error;
  if (code === CONVERSION_FAILURE) return CONFLICT;
  if (code === DUPLICATE_KEY && !error.collation && Object.keys(keyPattern).join() === "_id") return CONFLICT;
  const details = error.errInfo?.details === undefined ? "" : ` ${JSON.stringify(error.errInfo.details)}`;
  const text = oneLine(`${error.errmsg || "no reason given"}${details}`, code);
  if (code === DUPLICATE_KEY) return { kind: "duplicate", failure: uniqueIndexViolation(text) };
  if (code === IMMUTABLE_FIELD && text.includes("'_id'")) {
    const message = `A unique index refused the document: its key equals another under the collection's collation: ${text}`;
    return { kind: "rejected", failure: invalid(message) };
  }
  if (TOO_LARGE.has(code))
    return { kind: "rejected", failure: tooLarge(`MongoDB refused the document: ${text}`) };
  if (BAD_DOCUMENT.has(code) || BAD_NAME.has(code)) {
    return { kind: "rejected", failure: invalid(`MongoDB refused the document: ${text}`) };
  }
  const failure = (OVERLOADED.has(code) ? overloaded : unavailable)(`MongoDB could not write: ${text}`);
  // A router reports a shard's lost reply as an error of the item.
  return { kind: REFUSED.has(code) || OVERLOADED.has(code) ? "unavailable" : "unknown", failure };
}

/** What the failure of a whole command means for each of its items. `text` describes it, with no secret. */
export function judgeCommand(
  error: unknown,
  text: string,
  sent: boolean,
): Extract<Verdict, { failure: Failure }> {
  const code = codeOf(error);
  if (BAD_NAME.has(code)) return { kind: "rejected", failure: invalid(`MongoDB refused the name: ${text}`) };
  if (UNPARSED.has(code))
    return { kind: "unparsed", failure: invalid(`MongoDB refused the document: ${text}`) };
  const labels = error instanceof MongoError ? error.errorLabels : [];
  const shed = labels.includes("SystemOverloadedError") && labels.includes("RetryableError") && code !== 0;
  const failure = (shed || OVERLOADED.has(code) ? overloaded : unavailable)(
    `MongoDB is unavailable: ${text}`,
  );
  return { kind: !sent || shed || REFUSED.has(code) ? "unavailable" : "unknown", failure };
}

/** Inside a transaction: someone else has written the document since it was read. */
export function lostRace(error: unknown): boolean {
  return codeOf(error) === WRITE_CONFLICT;
}

/** The server's code for a command that it failed, else 0. One whose write concern failed did run. */
export function codeOf(error: unknown): number {
  const failed = error instanceof MongoServerError && !(error instanceof MongoWriteConcernError);
  return failed ? Number(error.code ?? 0) : 0;
}

/** Describes errors of the driver, which may quote the connection string, or take part of a password for a host. */
export function errorDescriber(uri: string): (error: unknown) => string {
  const password = /^(?:[^:/@]*:\/\/)?[^:]*:(.*)@/s.exec(uri)?.[1] ?? "";
  const options = [...uri.matchAll(/(?:password=|session_token(?::|%3A))([^&]*)/gi)].map(
    (match) => match[1] ?? "",
  );
  const secrets = [
    uri,
    password,
    ...password.split(/[@/:?#,&=]/).filter((part) => part.length > 2),
    ...options,
  ]
    .flatMap((secret) => [secret, new URLSearchParams(`s=${secret}`).get("s") ?? ""])
    .filter((secret) => secret !== "")
    .sort((a, b) => b.length - a.length)
    .map((secret) => secret.replace(/[^\w]/g, "\\$&"));
  const pattern = new RegExp(`(?<![a-z0-9])(?:${secrets.join("|") || "(?!)"})(?![a-z0-9])`, "gi");
  return (error) => {
    const message = error instanceof Error ? error.message || error.name : String(error);
    return oneLine(message.replace(pattern, "***"), codeOf(error));
  };
}

function oneLine(text: string, code: number): string {
  const line = text.slice(0, 600).replace(/[\s\p{Cc}]+/gu, " ") + (text.length > 600 ? "…" : "");
  return code === 0 ? line : `${line} (code ${code})`;
}
