import { DEFAULT_LOG_SETTINGS as LOG } from "../actors/ports/log-settings.js";
import { DEFAULT_STORE_SETTINGS as STORE } from "../actors/ports/store-settings.js";
import { DEFAULT_EFFECT_LIMITS as EFFECTS } from "../model/effects.js";
import { MAX_ANSWER_DOCUMENT_BYTES } from "../model/wire/answers.js";
import { DEFAULT_REQUEST_LIMITS as REQUEST } from "../model/wire/request-context.js";
import { count, duration, integer, section, size } from "./values.js";

/** BSON counts lengths in 31 bits, and text is larger than what it encodes. */
const bufferSize = size.refine((bytes) => bytes <= 2 ** 29, "must be at most 512MiB");

export const limitsSection = section({
  max_operations: count.default(REQUEST.maxOperations),
  max_request_bytes: bufferSize.default(REQUEST.maxRequestBytes),
  max_document_bytes: bufferSize.default(STORE.maxDocumentBytes),
  max_document_depth: integer(1, 1000).default(STORE.maxDocumentDepth),
  max_program_bytes: bufferSize.default(REQUEST.maxProgramBytes),
  max_record_bytes: bufferSize.default(LOG.maxRecordBytes),
  max_answer_bytes: bufferSize.default(MAX_ANSWER_DOCUMENT_BYTES),
  request_timeout: duration.default(STORE.requestTimeoutMs),
  max_queued_operations: count.default(STORE.maxQueuedOperations),
  max_queued_bytes: size.default(STORE.maxQueuedBytes),
  max_mailbox_operations: count.default(STORE.maxMailboxOperations),
  max_accepting_operations: count.default(LOG.maxAcceptingOperations),
  max_accepting_bytes: size.default(LOG.maxAcceptingBytes),
  max_effects: integer(1, 10_000).default(EFFECTS.maxEffects),
  max_timers: integer(1, 1000).default(EFFECTS.maxTimers),
  max_message_hops: integer(1, 10_000).default(EFFECTS.maxMessageHops),
  max_pending_effects: count.default(EFFECTS.maxPendingEffects),
});
