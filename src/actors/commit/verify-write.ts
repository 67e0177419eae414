import type { Failure } from "../../model/failure.js";
import type { Gate } from "../../storage/batcher.js";
import { sameVersion, type Stored, type Write } from "../../storage/store.js";
import type { Backend, CommitOptions } from "./backend.js";

/** Whoever waits for a commit. */
export interface Waiter extends Gate {
  readonly visible: boolean;
  /** An acknowledgement was lost, and the Store is being asked what happened. */
  verifying(): void;
  /** Backs off. False when nobody is left to wait for the outcome. */
  wait(failure: Failure): Promise<boolean>;
}

export type Verdict =
  /** `found` may hold an outside change on top of ours, so it is what a later commit must build on. */
  | { readonly kind: "landed"; readonly found: Stored | undefined }
  /** It cannot be told. `absent` says that the document durably was not there afterwards. */
  | { readonly kind: "lost"; readonly failure: Failure; readonly absent: boolean };

/** Finds out whether a write whose acknowledgement was lost has landed. Only our own revision proves it. */
export async function verifyWrite(
  backend: Backend,
  write: Write,
  cause: Failure,
  waiter: Waiter,
  { change }: CommitOptions,
): Promise<Verdict> {
  const { address } = write;
  const { durableReads } = backend.store.traits;
  const options = { visible: waiter.visible, change };
  let failure = cause;
  do {
    waiter.verifying();
    const loaded = await backend.load(address);
    if (loaded.kind === "rejected") break;
    if (loaded.kind === "unavailable") {
      failure = loaded.failure;
      continue;
    }
    const found = loaded.stored;
    let again: Write;
    if (write.kind !== "remove" && found?.metadata?.revision.equals(write.metadata.revision)) {
      if (durableReads) return { kind: "landed", found };
      again = {
        kind: "replace",
        address,
        document: found.document,
        metadata: found.metadata,
        version: found.version,
      };
    } else if (found && "version" in write && sameVersion(found.version, write.version)) {
      // Whichever copy of the write comes second finds the version gone.
      again = write;
    } else {
      return { kind: "lost", failure: cause, absent: durableReads && !found };
    }
    const outcome = await backend.commit(again, options);
    if (outcome.kind === "committed") {
      if (again.kind !== "replace" || outcome.version === undefined)
        return { kind: "landed", found: undefined };
      return {
        kind: "landed",
        found: { document: again.document, metadata: again.metadata, version: outcome.version },
      };
    }
    // The first copy may still be on its way, and the backend may think otherwise by then.
    if (outcome.kind === "rejected") return { kind: "lost", failure: outcome.failure, absent: false };
    if ("failure" in outcome) failure = outcome.failure;
  } while (await waiter.wait(failure));
  return { kind: "lost", failure, absent: false };
}
