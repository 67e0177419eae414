import { Failure } from "../../model/failure.js";
import type { Caller } from "../ports/store-port.js";
import { LETTERS_PER_CALL, type LetterRows } from "../topics/letter-rows.js";
import type { DeadLetterReader } from "./dead-letter-reader.js";
import { select, type Selection, Tally } from "./selection.js";

/** Gives the selected letters up. One that is resolved stays so, and a replay that is under way is not taken back. */
export async function dismiss(
  reader: DeadLetterReader,
  rows: LetterRows,
  selection: Selection,
  caller: Caller,
): Promise<Tally> {
  const tally = new Tally();
  const ids: string[] = [];
  const store = async (): Promise<void> => {
    const batch = ids.splice(0);
    const resolved = new Set<string>();
    const failure = await rows.change(
      batch.map((id) => ({
        id,
        decide: (row) =>
          row?.status === "resolved" ? void resolved.add(id) : { ...row, status: "dismissed" },
      })),
    );
    tally.failure ??= failure;
    if (failure) return;
    tally.done += batch.length - resolved.size;
    tally.alreadyResolved += resolved.size;
  };
  for await (const [position, letter] of select(reader, selection)) {
    if (letter instanceof Failure) tally.count(position, letter);
    else if (ids.push(letter.note.id) === LETTERS_PER_CALL) await store();
    if (tally.failure || caller.left) break;
  }
  await store();
  return tally;
}
