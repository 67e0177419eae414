import { Mailbox } from "../../mailboxes/mailbox.js";
import type { Address } from "../../model/address.js";
import { withoutBirths } from "../../model/births.js";
import type { Document } from "../../model/document.js";
import { sleep, type Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { backoffMs } from "../../model/retry.js";
import { nextAddressState, type AddressEvent, type AddressState } from "./address-chart.js";
import type { AddressReport } from "../ports/store-report.js";
import type { Snapshot } from "../commit/document-loader.js";
import { Cycle, type Activation, type CycleOutcome, type CycleServices } from "./cycle.js";
import { takeRun } from "./run.js";
import type { Task } from "./task.js";

// The actor, its address, its mailbox and the buffers' own objects, as they weigh on the heap.
const OVERHEAD_BYTES = 1200;
const MARK_BYTES = 200;
const CONFLICT_BACKOFF = { firstMs: 2, maxMs: 50 };

/** The one place in this process where a document is written. It runs one cycle at a time. */
export class AddressActor implements Activation {
  readonly address: Address;
  readonly #mailbox: Mailbox<Task>;
  #state: AddressState = "idle";
  #running = 0;
  #callersCame = false;
  snapshot: Snapshot | undefined;
  base: Snapshot | undefined;
  working: Document | undefined;
  runLimit = Infinity;
  setbacks = 0;
  operations = 0;
  commits = 0;
  conflicts = 0;
  lastFailure: Failure | undefined;

  constructor(address: Address, mailboxCapacity: number) {
    this.address = address;
    this.#mailbox = new Mailbox(mailboxCapacity);
  }

  /** The operations that are not yet final, those of the current run included. */
  get mailbox(): number {
    return this.#mailbox.size + this.#running;
  }

  get hasCallers(): boolean {
    return (this.#callersCame &&= this.#mailbox.some((task) => !task.logged));
  }

  get bytes(): number {
    const { stored, marks } = this.snapshot ?? {};
    const text = this.address.uri.length * 2 + (stored?.metadata?.marks?.length ?? 0) * 2;
    const copies = stored ? stored.document.length + stored.version.length : 0;
    return OVERHEAD_BYTES + text + copies + (marks?.length ?? 0) * MARK_BYTES;
  }

  /** False when the mailbox is full. Logged records are bounded by their partition's window instead. */
  receive(task: Task): boolean {
    if (task.logged) this.#mailbox.push(task);
    else if (!this.#mailbox.offer(task)) return false;
    this.#callersCame ||= !task.logged;
    this.operations++;
    return true;
  }

  send(event: AddressEvent): void {
    this.#state = nextAddressState(this.#state, event);
  }

  /** Runs one cycle over what waits now. */
  turn(services: CycleServices, done: () => void): void {
    const run = takeRun(this.#mailbox, this.runLimit);
    if (run.length === 0) return done();
    this.#running = run.length;
    const cycle = new Cycle(this, run, services);
    const end = (): void => {
      this.#endCycle(run);
      done();
    };
    const crashed = (error: unknown): Promise<void> => {
      services.environment.logger.error({ err: error, uri: this.address.uri }, "an address actor failed");
      const failure = new Failure("INTERNAL", "the document's actor failed; see the log", true);
      for (const task of run) task.abandon(failure);
      // The state that the cycle broke off in means nothing, so the actor starts over.
      this.#state = "idle";
      return cycle.backOff(failure);
    };
    void cycle
      .perform()
      .then((outcome) => this.#follow(outcome, cycle, services.environment))
      .then(end, (error: unknown) => crashed(error).then(end));
  }

  #follow(outcome: CycleOutcome, cycle: Cycle, { clock, random }: Environment): Promise<void> | undefined {
    switch (outcome.kind) {
      case "answered":
        this.setbacks = 0;
        return undefined;
      case "retry":
        return outcome.after && cycle.backOff(outcome.after);
      case "split":
        this.runLimit = outcome.limit;
        return undefined;
      case "contended":
        if (this.setbacks++ === 0) return undefined;
        this.send("wait");
        return sleep(clock, backoffMs(random, this.setbacks - 1, CONFLICT_BACKOFF));
    }
  }

  #endCycle(run: readonly Task[]): void {
    const unfinished: Task[] = [];
    for (const task of run) {
      if (task.wanted) unfinished.push(task);
      else task.release();
    }
    this.#mailbox.putBack(unfinished);
    this.base = this.working = undefined;
    this.#running = 0;
    this.send("finish");
  }

  report(): AddressReport {
    const { stored, marks = [] } = this.snapshot ?? this.base ?? {};
    return {
      uri: this.address.uri,
      state: this.#state,
      mailbox: this.mailbox,
      operations: this.operations,
      commits: this.commits,
      conflicts: this.conflicts,
      revision: stored?.metadata?.revision.toString("hex"),
      marks: withoutBirths(marks).map(({ name, sequence, rank, atMs, failures }) => ({
        source: name,
        sequence,
        rank,
        atMs,
        failed: failures.length,
      })),
      lastFailure: this.lastFailure,
      document: this.working ?? stored?.document,
    };
  }
}

export function passiveReport(uri: string): AddressReport {
  const unknown = { revision: undefined, marks: [], lastFailure: undefined, document: undefined };
  return { uri, state: "passive", mailbox: 0, operations: 0, commits: 0, conflicts: 0, ...unknown };
}
