import type { Failure } from "../../model/failure.js";
import { type Operation, operationBytes } from "../../model/operation.js";
import type { Stay } from "../keys/keyed-requests.js";
import type { Expiring } from "./admission.js";
import type { SyncHost } from "./sync-write.js";

/** Counts a keyed request in its Store's queue while it waits for its row, gives it a deadline, and holds a drain. */
export class KeyStay implements Stay, Expiring {
  readonly overdue: Promise<Failure>;
  dueMs = Infinity;
  earlier: Expiring | undefined;
  later: Expiring | undefined;
  readonly #host: SyncHost;
  readonly #operations: readonly Operation[];
  #timeUp!: (cause: Failure) => void;
  #count = 0;
  #bytes = 0;

  constructor(host: SyncHost, operations: readonly Operation[]) {
    this.#host = host;
    this.#operations = operations;
    this.overdue = new Promise((resolve) => (this.#timeUp = resolve));
    host.admission.open(this);
    this.weigh("all");
  }

  weigh(queued: Parameters<Stay["weigh"]>[0]): void {
    const all = queued === "all" ? this.#operations : [];
    const count = queued === "one" ? 1 : all.length;
    const bytes = all.reduce((sum, operation) => sum + operationBytes(operation), 0);
    this.#host.admission.add(count - this.#count, bytes - this.#bytes);
    this.#count = count;
    this.#bytes = bytes;
  }

  expire(): void {
    this.#timeUp(this.#host.timeoutCause());
    this.#host.admission.close(this);
  }

  end(): void {
    this.weigh("none");
    this.#host.admission.close(this);
  }
}
