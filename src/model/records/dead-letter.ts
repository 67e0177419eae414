import { z } from "zod";
import { FAILURE_CODES, Failure, invalid } from "../failure.js";
import { groundsSchema, parseStoredJson } from "../codec/stored-json.js";

export const DEAD_LETTER_HEADER = "sluice-dead-letter";
export const REPLAY_HEADER = "sluice-replay";
export const ORIGIN_KINDS = ["log", "source", "feed"] as const;
export const LETTER_STATUSES = ["open", "replaying", "resolved", "dismissed"] as const;

export type LetterStatus = (typeof LETTER_STATUSES)[number];

const VERSION = 1;
/** Only for a letter with a `rank`. A Sluice that knows no routes would give its operation to the source as a record. */
const RANKED_VERSION = 2;
const count = z.int().nonnegative();
/** As far as a Date reaches. */
const time = z.number().min(-8.64e15).max(8.64e15);

const provenanceSchema = z.object({
  /** The same for every copy and every failed replay. */
  id: z.string().regex(/^[!-~]{1,100}$/),
  origin: z.enum(ORIGIN_KINDS),
  /** Of the Store, source or feed. */
  name: z.string(),
  topic: z.string(),
  partition: count,
  /** A feed's letter stands for no record, and has none. */
  offset: count.optional(),
  timestamp_ms: z.number(),
});

/** Where a dead letter first came from. Its replays carry this along. */
export type Provenance = z.infer<typeof provenanceSchema>;

const noteSchema = provenanceSchema.extend({
  uri: z.string().optional(),
  code: z.enum(FAILURE_CODES),
  message: z.string(),
  grounds: groundsSchema.optional(),
  /** Of a message: the document that sent it. */
  sender: z.string().optional(),
  failed_at_ms: time,
  /** The partition's committed offset when the letter was sent. No letter for a record below it is still to come. */
  committed: count.optional(),
  /** The letter is of a replay, at this place in the Store's Log, and holds that record's bytes. */
  replay: z.object({ partition: count, offset: count }).optional(),
  /** The letter is of the operation at this place among those that a route gave, and holds it as a record of the Log. */
  rank: count.optional(),
  /** The record's bytes did not fit, and stay where they were. */
  reference: z.literal(true).optional(),
});

/** What a dead letter says of the record whose key, value and headers it holds. */
export type DeadLetterNote = z.infer<typeof noteSchema>;

export function encodeNote(note: DeadLetterNote): Buffer {
  return Buffer.from(
    JSON.stringify({ version: note.rank === undefined ? VERSION : RANKED_VERSION, ...note }),
  );
}

export function parseNote(header: Buffer | undefined): DeadLetterNote | Failure {
  if (!header)
    return invalid(`The record has no \`${DEAD_LETTER_HEADER}\` header, so Sluice did not write it.`);
  return parseStoredJson(`The \`${DEAD_LETTER_HEADER}\` header`, header.toString(), {
    [VERSION]: noteSchema,
    [RANKED_VERSION]: noteSchema,
  });
}

export function encodeProvenance(provenance: Provenance): Buffer {
  return Buffer.from(JSON.stringify({ version: VERSION, ...provenanceSchema.parse(provenance) }));
}

export function parseProvenance(header: Buffer): Provenance | Failure {
  return parseStoredJson(`The \`${REPLAY_HEADER}\` header`, header.toString(), {
    [VERSION]: provenanceSchema,
  });
}

export function failureOfNote(note: DeadLetterNote): Failure {
  return new Failure(note.code, note.message, false, false, note.grounds);
}
