import type { Address } from "../../model/address.js";
import { Failure, tooLarge, unavailable } from "../../model/failure.js";
import { type Lease, noRoomFor } from "../../model/memory-budget.js";
import type { ReadResult } from "../../model/operation.js";
import type { Expiring } from "./admission.js";
import { DocumentRoom, type RoomSupply } from "../commit/document-room.js";
import type { Lanes } from "../commit/lane.js";
import type { Caller } from "../ports/store-port.js";
import { ANSWER_COPIES, type SyncHost } from "./sync-write.js";

const NOT_FOUND: ReadResult = { status: "NOT_FOUND" };
const CALLER_LEFT = unavailable("the caller left before the document was read");

export interface ReadServices extends SyncHost {
  readonly lanes: Lanes;
  /** What a feed reads at a time. */
  readonly maxFeedBytes: number;
  readonly rooms: RoomSupply;
}

/**
 * Reads a bulk at a time, and fetches nothing more once the answer is full, the deadline has passed or the caller has
 * left. Each document waits for room while it is loaded, and then moves to `answer`, which never waits: two half-read answers could wait for
 * each other. A request whose answer finds no room is refused whole, and drops what it has read.
 */
export function readDocuments(
  addresses: readonly Address[],
  services: ReadServices,
  answer: Lease | undefined,
  caller?: Caller,
): Promise<ReadResult[]> {
  const { admission, lanes, rooms } = services;
  const priority = answer?.priority === "request" ? "caller" : "backlog";
  const lane = lanes[priority];
  const maxAnswerBytes = answer?.priority === "backlog" ? services.maxFeedBytes : services.maxAnswerBytes;
  const refusal = admission.refusal(addresses.length, 0);
  if (refusal) return Promise.resolve(addresses.map(() => ({ status: "FAILED", failure: refusal })));

  return new Promise((resolve) => {
    const found = new Map<string, ReadResult>();
    const wanted = new Map<string, { address: Address; times: number }>();
    for (const address of addresses)
      wanted.set(address.uri, { address, times: (wanted.get(address.uri)?.times ?? 0) + 1 });
    let answered = false;
    let bytes = 0;
    let encodedBytes = 0;
    const finish = (rest: Failure): void => {
      if (answered) return;
      answered = true;
      admission.close(request);
      resolve(addresses.map(({ uri }) => found.get(uri) ?? { status: "FAILED", failure: rest }));
      found.clear();
    };
    const request: Expiring = {
      dueMs: Infinity,
      earlier: undefined,
      later: undefined,
      expire: () => finish(services.timeoutCause()),
    };

    /** An address that is asked for many times is held once, but encoded each time. */
    const keep = (length: number, times: number): void => {
      const encoded = Math.min(length * times, Math.max(0, maxAnswerBytes - encodedBytes));
      bytes += length;
      encodedBytes += encoded;
      if (!answer) return;
      const needed = answer.bytes + length + encoded * (ANSWER_COPIES - 1);
      if (priority === "backlog") return answer.resize(needed);
      if (answer.tryResize(needed)) return;
      found.clear();
      finish(noRoomFor("This read's answer", answer, needed));
    };
    const readOne = async ({ address, times }: { address: Address; times: number }): Promise<void> => {
      const room = new DocumentRoom(rooms, address.path, priority);
      await room.hold();
      const loaded = answered ? undefined : await lane.loader.load(address, false, room);
      const document = loaded?.kind === "snapshot" ? loaded.stored?.document : undefined;
      // The first is always kept, so that a reader who asks again for the rest gets on.
      const fits = bytes <= maxAnswerBytes || address.uri === addresses[0]?.uri;
      if (document && fits && !answered) keep(document.length, times);
      room.release();
      if (!loaded || answered || (document && !fits)) return;
      let result: ReadResult = document ? { status: "FOUND", document } : NOT_FOUND;
      if (loaded.kind !== "snapshot") result = { status: "FAILED", failure: loaded.failure };
      found.set(address.uri, result);
      caller?.onRead?.(address, result);
    };
    const readAll = async (): Promise<void> => {
      const unread = [...wanted.values()];
      for (let next; (next = unread[0]) && !answered && bytes <= maxAnswerBytes;) {
        if (caller?.left) finish(CALLER_LEFT);
        else await Promise.all(unread.splice(0, lane.backend.bulkOf(next.address.path)).map(readOne));
      }
      admission.add(-addresses.length, 0);
      finish(
        tooLarge(
          `the answer already holds ${maxAnswerBytes} bytes of documents; read this one in another request`,
        ),
      );
    };

    admission.add(addresses.length, 0);
    admission.open(request);
    void readAll();
  });
}
