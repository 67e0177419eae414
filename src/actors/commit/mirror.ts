import type { Address } from "../../model/address.js";
import type { Document } from "../../model/document.js";
import { Failure, unavailable } from "../../model/failure.js";
import { DocumentRoom, type RoomSupply } from "./document-room.js";
import type { Lane } from "./lane.js";
import type { Waiter } from "./verify-write.js";

const TRIES = 5;

// The feed that asks keeps its row and tries again, so nothing waits here.
const IMPATIENT: Waiter = {
  visible: false,
  pass: () => true,
  verifying: () => undefined,
  wait: () => Promise.resolve(false),
};

/**
 * Copies a document from elsewhere. It writes even an equal one, which fences a slower copier's older state. Nothing
 * fences an insert, so the failure of one that may yet land has an unknown outcome.
 */
export async function mirror(
  address: Address,
  fetch: () => Promise<Document | undefined | Failure>,
  lane: Lane,
  rooms: RoomSupply,
): Promise<Failure | undefined> {
  for (let neededBytes = 0; ;) {
    const room = new DocumentRoom(rooms, address.path, "backlog", neededBytes);
    await room.hold();
    const outcome = await copyWithin(room, address, fetch, lane).finally(() => room.release());
    if (typeof outcome !== "number") return outcome;
    neededBytes = outcome;
  }
}

/** Gives the size of a source for which there is no room. */
async function copyWithin(
  room: DocumentRoom,
  address: Address,
  fetch: () => Promise<Document | undefined | Failure>,
  { loader, committer }: Lane,
): Promise<Failure | number | undefined> {
  let inserted: Document | undefined;
  for (let tries = 0; tries < TRIES; tries++) {
    const base = await loader.load(address, false, room);
    if (base.kind !== "snapshot") return base.failure;
    const document = await fetch();
    if (document instanceof Failure) return document;
    if (document && !room.keeps(document.length)) return document.length;
    if (document ? inserted?.equals(document) : !base.stored) return undefined;

    const outcome = await committer.commit(address, base, { document, marks: base.marks }, IMPATIENT);
    if (outcome.kind === "rejected") return outcome.failure;
    const mayLandLate = outcome.kind === "lost" && !base.stored;
    if ("failure" in outcome) return new Failure("UNAVAILABLE", outcome.failure.message, true, mayLandLate);
    if (outcome.kind === "committed" && base.stored) return undefined;
    // Absence has no version, so an insert may have landed late. The next round compares it with the source.
    inserted = outcome.kind === "committed" ? document : undefined;
  }
  return unavailable("other writers keep changing the copy");
}
