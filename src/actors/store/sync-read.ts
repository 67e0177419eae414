import type { Address } from "../../model/address.js";
import { Failure, tooLarge } from "../../model/failure.js";
import type { ReadResult } from "../../model/operation.js";
import type { Expiring } from "./admission.js";
import type { Backend } from "../commit/backend.js";
import type { DocumentLoader } from "../commit/document-loader.js";
import type { SyncHost } from "./sync-write.js";

const NOT_FOUND: ReadResult = { status: "NOT_FOUND" };

export interface ReadServices extends SyncHost {
  readonly backend: Backend;
  readonly loader: DocumentLoader;
}

/** Reads a bulk at a time, and fetches nothing more once the answer is full or the deadline has passed. */
export function readDocuments(addresses: readonly Address[], services: ReadServices): Promise<ReadResult[]> {
  const { admission, backend, loader, maxAnswerBytes } = services;
  const refusal = admission.refusal(addresses.length, 0);
  if (refusal) return Promise.resolve(addresses.map(() => ({ status: "FAILED", failure: refusal })));

  return new Promise((resolve) => {
    const found = new Map<string, ReadResult>();
    let answered = false;
    let bytes = 0;
    const answer = (rest: Failure): void => {
      answered = true;
      admission.close(request);
      resolve(addresses.map(({ uri }) => found.get(uri) ?? { status: "FAILED", failure: rest }));
    };
    const request: Expiring = {
      dueMs: Infinity,
      earlier: undefined,
      later: undefined,
      expire: () => answer(services.timeoutCause()),
    };

    const readOne = async (address: Address): Promise<void> => {
      const loaded = await loader.load(address, false);
      const document = loaded.kind === "snapshot" ? loaded.stored?.document : undefined;
      bytes += document?.length ?? 0;
      admission.add(0, document?.length ?? 0);
      if (loaded.kind !== "snapshot") found.set(address.uri, { status: "FAILED", failure: loaded.failure });
      else found.set(address.uri, document ? { status: "FOUND", document } : NOT_FOUND);
    };
    const readAll = async (): Promise<void> => {
      const unread = [...new Map(addresses.map((address) => [address.uri, address])).values()];
      while (unread.length > 0 && !answered && bytes <= maxAnswerBytes) {
        await Promise.all(unread.splice(0, backend.loadLimit).map(readOne));
      }
      admission.add(-addresses.length, -bytes);
      answer(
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
