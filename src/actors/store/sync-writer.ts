import { parseAddress } from "../../model/address.js";
import type { Clock } from "../../model/environment.js";
import { Failure, overloaded } from "../../model/failure.js";
import type { Operation, Result, Transaction } from "../../model/operation.js";
import type { Restore, CallersStep } from "../address/task.js";
import type { WriteOptions } from "../ports/store-port.js";
import type { ActorDirectory } from "./actor-directory.js";
import type { OpaqueAttempt, OpaqueProducers } from "./opaque-producers.js";
import { SyncWrite, type SyncHost } from "./sync-write.js";

export interface SyncWriterOptions {
  readonly host: SyncHost;
  readonly clock: Clock;
  readonly directory: ActorDirectory;
  readonly opaqueProducers: OpaqueProducers;
}

/** Hands the operations of synchronous requests to their address actors. */
export class SyncWriter {
  readonly #options: SyncWriterOptions;

  constructor(options: SyncWriterOptions) {
    this.#options = options;
  }

  write(operations: readonly Operation[], options: WriteOptions): Promise<Result[]> {
    const { transaction } = options;
    if (transaction?.mode !== "opaque") return this.#start(operations, options, 0);
    return new Promise((resolve) => {
      void this.#startOpaque(this.#request(operations, options, resolve), transaction);
    });
  }

  #request(
    steps: readonly CallersStep[],
    options: WriteOptions,
    resolve: (results: Result[]) => void,
  ): SyncWrite {
    return new SyncWrite(this.#options.host, steps, options, this.#options.clock.nowMs(), resolve);
  }

  #start(steps: readonly CallersStep[], options: WriteOptions, attempt: number): Promise<Result[]> {
    if (steps.length === 0) return Promise.resolve([]);
    return new Promise((resolve) => this.#deliver(this.#request(steps, options, resolve), attempt));
  }

  #deliver(request: SyncWrite, attempt: number): void {
    request.claim(attempt);
    for (const task of request.tasks) {
      if (this.#options.directory.deliver(task)) continue;
      task.abandon(overloaded("too many operations wait for this document; retry later"));
      task.release();
    }
  }

  async #startOpaque(request: SyncWrite, transaction: Transaction): Promise<void> {
    const uris = new Set(request.tasks.map((task) => task.step.address.uri));
    const { host, opaqueProducers } = this.#options;
    const pass = (): boolean => !request.options.caller.left && !host.admission.nearlyDue(request);
    const begun = await opaqueProducers.begin(transaction, uris, { pass });
    if (begun instanceof Failure) return failAll(request, begun);
    const restore = (probe: boolean) => this.#restore(begun, request.options, probe);
    const unrestored = (await restore(true)) ?? (await restore(false));
    if (unrestored) return failAll(request, unrestored);
    this.#deliver(request, begun.attempt);
  }

  /** A document that the repeat leaves out has no result of its own, so its failure is the whole request's. */
  async #restore(
    { leftOut: uris, attempt }: OpaqueAttempt,
    options: WriteOptions,
    probe: boolean,
  ): Promise<Failure | undefined> {
    const steps: Restore[] = [];
    for (const uri of uris) {
      const address = parseAddress(uri);
      if (address instanceof Failure) return address;
      steps.push({ action: "restore", probe, address });
    }
    for (const [index, result] of (await this.#start(steps, options, attempt)).entries()) {
      if (!("failure" in result)) continue;
      const { code, message, retryable } = result.failure;
      return new Failure(
        code,
        `this repeat leaves out ${uris[index]}, which was not restored: ${message}`,
        retryable,
      );
    }
    return undefined;
  }
}

function failAll(request: SyncWrite, failure: Failure): void {
  for (const task of request.tasks) {
    task.abandon(failure);
    task.release();
  }
}
