import { z } from "zod";
import { FAILURE_CODES } from "../../model/failure.js";
import { LETTER_STATUSES } from "../../model/records/dead-letter.js";
import type { RowFormat } from "../../storage/row-table.js";

const rowSchema = z.object({
  status: z.enum(LETTER_STATUSES),
  /** The copy that was first replayed. Failed replays are listed under it, however far behind it they lie. */
  replayed_from: z.object({ partition: z.int(), offset: z.int() }).optional(),
  /** While it is replaying: a digest of the address to which the replay went. */
  target: z.string().optional(),
  /** The latest failure, where that is not the letter's own. */
  latest: z.object({ code: z.enum(FAILURE_CODES), message: z.string(), failed_at_ms: z.number() }).optional(),
  /** By the mark name of a partition of the Log, the offset of the last replay that failed there. */
  failed_replays: z.record(z.string(), z.int()).optional(),
  /** The row's own expiry, for whoever rewrites it unchanged. */
  expires_at_ms: z.number().optional(),
});

/** The status of a dead letter. The log wing changes it, and address actors go by it for replays. */
export type LetterRow = z.infer<typeof rowSchema>;

export const LETTER_ROW: RowFormat<LetterRow> = {
  table: "letters",
  name: "The status of the dead letter",
  schemas: { 1: rowSchema },
};
