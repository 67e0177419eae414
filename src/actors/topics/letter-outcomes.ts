// What the end of a replay does to its letter's row. A row that is right already is still written again, since on
// some Stores a failover can undo what a read has shown, and the record's offset is committed next.

import type { DeadLetterNote } from "../../model/records/dead-letter.js";
import type { LetterRow } from "../ports/letter-row.js";
import type { LetterChange } from "./letter-rows.js";

const MAX_MESSAGE_LENGTH = 500;

/** Where a replayed record lies in the Store's Log. */
export interface ReplayPlace {
  readonly markName: string;
  readonly offset: number;
}

/** A document forgets a failure once its offset is committed, so after a rewind a failed replay passes for applied. */
function isRedelivery(row: LetterRow | undefined, { markName, offset }: ReplayPlace): boolean {
  return offset <= (row?.failed_replays?.[markName] ?? -1);
}

export function latestOf({ code, message, failed_at_ms }: DeadLetterNote): NonNullable<LetterRow["latest"]> {
  return { code, message: message.slice(0, MAX_MESSAGE_LENGTH), failed_at_ms };
}

/** With no row, the replay is from before there were rows, and nothing tells whether it once failed. */
export function replayApplied(id: string, place: ReplayPlace): LetterChange {
  return {
    id,
    decide: (row) =>
      !row || row.status === "resolved" || isRedelivery(row, place)
        ? row
        : { status: "resolved", replayed_from: row.replayed_from, latest: row.latest },
  };
}

export function replayFailed(note: DeadLetterNote, place: ReplayPlace): LetterChange {
  return {
    id: note.id,
    decide: (row) =>
      row?.status === "resolved" || isRedelivery(row, place)
        ? row
        : {
            status: row?.status === "dismissed" ? "dismissed" : "open",
            replayed_from: row?.replayed_from,
            latest: latestOf(note),
            failed_replays: { ...row?.failed_replays, [place.markName]: place.offset },
          },
  };
}

export function feedFailedAgain(note: DeadLetterNote): LetterChange {
  return { id: note.id, decide: (row) => row && { status: "open", latest: latestOf(note) } };
}
