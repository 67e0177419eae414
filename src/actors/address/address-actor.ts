import { Mailbox } from "../../mailboxes/mailbox.js";
import type { Address } from "../../model/address.js";
import { withoutBirths } from "../../model/births.js";
import type { Document } from "../../model/document.js";
import { sleep, type Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { nextAddressState, type AddressEvent, type AddressState } from "./address-chart.js";
import type { AddressReport } from "../ports/store-report.js";
import type { Snapshot } from "../commit/document-loader.js";
import { Cycle, type Activation, type CycleOutcome, type CycleServices } from "./cycle.js";
import { MAX_FIRINGS, timersIn } from "./fold-effects.js";
import { takeRun } from "./run.js";
import { Spacing } from "./spacing.js";
import { operationsIn, type Task } from "./task.js";

// The actor, its address, its mailbox and the buffers' own objects, as they weigh on the heap.
const OVERHEAD_BYTES = 1200;
const MARK_BYTES = 200;
/** An actor that backs off holds no room, so it keeps only documents this small for inspection. */
const INSPECTED_BYTES = 4096;

/** An operation's weight in the rate falls by a factor of e in this time. */
const RATE_FADE_MS = 5000;

const isCallers = (task: Task): boolean => !task.logged;

/** The one place in this process where a document is written. It runs one cycle at a time. */
export class AddressActor implements Activation {
  readonly address: Address;
  readonly #mailbox: Mailbox<Task>;
  #state: AddressState = "idle";
  #running = 0;
  /** Operations that the actor has let go of. */
  #ended = 0;
  /** As it was at `#activeAtMs`. */
  #rate = 0;
  #activeAtMs = 0;
  #cycle: Cycle | undefined;
  #spacing: Spacing | undefined;
  snapshot: Snapshot | undefined;
  loadedAt = 0;
  base: Snapshot | undefined;
  working: Document | undefined;
  runLimit = Infinity;
  runCeiling = Infinity;
  maxFirings = MAX_FIRINGS;
  neededBytes = 0;
  setbacks = 0;
  commits = 0;
  conflicts = 0;
  lastFailure: Failure | undefined;

  constructor(address: Address, mailboxCapacity: number) {
    this.address = address;
    this.#mailbox = new Mailbox(mailboxCapacity, isCallers);
  }

  /** The operations that are not yet final, those of the current run included. */
  get mailbox(): number {
    return (this.#mailbox.size > 0 ? operationsIn(this.#mailbox) : 0) + this.#running;
  }

  get operations(): number {
    return this.#ended + this.mailbox;
  }

  /** Operations a second, as a moving average in which the latest weigh most. */
  rateAt(nowMs: number): number {
    return this.#rate && this.#rate * Math.exp(Math.min(0, this.#activeAtMs - nowMs) / RATE_FADE_MS);
  }

  get hasWork(): boolean {
    return this.#mailbox.size > 0;
  }

  get hasCallers(): boolean {
    return this.#mailbox.counted > 0;
  }

  get bytes(): number {
    const { stored, marks } = this.snapshot ?? {};
    const text = this.address.uri.length * 2 + (stored?.metadata?.marks?.length ?? 0) * 2;
    const copies = stored ? stored.document.length + stored.version.length : 0;
    return OVERHEAD_BYTES + text + copies + (marks?.length ?? 0) * MARK_BYTES;
  }

  /** False when the mailbox is full. Logged records are bounded by their partition's window instead. */
  receive(task: Task): boolean {
    if (!this.#mailbox.offer(task)) return false;
    if (!task.logged) this.#cycle?.room.hurry();
    return true;
  }

  send(event: AddressEvent): void {
    this.#state = nextAddressState(this.#state, event);
  }

  /** Runs one cycle over what waits now. */
  turn(services: CycleServices, done: () => void): void {
    const { clock } = services.environment;
    const restMs = this.#spacing?.restMs ?? 0;
    if (restMs >= 1) return void clock.after(Math.ceil(restMs), () => this.turn(services, done));
    // Logged records that stand before a caller's operation are in its way, and so share its rank.
    const rank = this.hasCallers ? "caller" : "backlog";
    const run = takeRun(this.#mailbox, this.runLimit);
    if (run.length === 0) return done();
    this.#running = operationsIn(run);
    const cycle = (this.#cycle = new Cycle(this, run, services, rank));
    const end = (): void => {
      this.#endCycle(run, clock.nowMs());
      done();
    };
    const crashed = (error: unknown): Promise<void> => {
      services.environment.logger.error({ err: error, uri: this.address.uri }, "an address actor failed");
      const failure = new Failure("INTERNAL", "the document's actor failed; see the log", true);
      for (const task of run) task.abandon(failure);
      // The state that the cycle broke off in means nothing, so the actor starts over.
      this.#state = "idle";
      this.#vacate(cycle);
      return cycle.backOff(failure);
    };
    void cycle
      .perform()
      .then((outcome) => this.#follow(outcome, cycle, services.environment))
      .then(end, (error: unknown) => crashed(error).then(end));
  }

  #follow(outcome: CycleOutcome, cycle: Cycle, environment: Environment): Promise<void> | undefined {
    this.#vacate(cycle);
    switch (outcome.kind) {
      case "answered":
        this.setbacks = this.neededBytes = 0;
        this.maxFirings = MAX_FIRINGS;
        if (this.#spacing?.committed(cycle.tookMs) === false) this.#spacing = undefined;
        return undefined;
      case "retry":
        return outcome.after && cycle.backOff(outcome.after);
      case "split":
        this.runLimit = outcome.limit;
        return undefined;
      case "overtaken":
        // One caller who goes from process to process also leaves stale caches, and keeps nobody out.
        if (this.#running > 1) this.#spacing ??= new Spacing(environment, cycle.tookMs);
        this.#spacing?.sawRival();
        return undefined;
      case "contended":
        this.send("wait");
        this.#spacing ??= new Spacing(environment, cycle.tookMs);
        return sleep(environment.clock, Math.ceil(this.#spacing.lost(cycle.tookMs)));
    }
  }

  #vacate({ room }: Cycle): void {
    if (room.bytes > INSPECTED_BYTES) this.base = this.working = undefined;
    room.release();
  }

  #endCycle(run: readonly Task[], nowMs: number): void {
    const unfinished: Task[] = [];
    for (const task of run) {
      if (task.wanted) unfinished.push(task);
      else task.release();
    }
    this.#mailbox.putBack(unfinished);
    const ended = this.#running - operationsIn(unfinished);
    this.#ended += ended;
    this.#rate = this.rateAt(nowMs) + (ended * 1000) / RATE_FADE_MS;
    this.#activeAtMs = nowMs;
    this.base = this.working = this.#cycle = undefined;
    this.#running = 0;
    this.send("finish");
  }

  report(nowMs: number): AddressReport {
    const { stored, marks = [] } = this.snapshot ?? this.base ?? {};
    return {
      uri: this.address.uri,
      state: this.#state,
      mailbox: this.mailbox,
      operations: this.operations,
      commits: this.commits,
      conflicts: this.conflicts,
      rate: this.rateAt(nowMs),
      activeAtMs: this.#activeAtMs || undefined,
      revision: stored?.metadata?.revision.toString("hex"),
      marks: withoutBirths(marks).map(({ name, sequence, rank, atMs, failures }) => ({
        source: name,
        sequence,
        rank,
        atMs,
        failed: failures.length,
      })),
      timers: timersIn(marks),
      lastFailure: this.lastFailure,
      document: this.working ?? stored?.document,
    };
  }
}

export function passiveReport(uri: string): AddressReport {
  const unknown = { revision: undefined, marks: [], timers: [], lastFailure: undefined, document: undefined };
  const counts = { mailbox: 0, operations: 0, commits: 0, conflicts: 0, rate: 0 };
  return { uri, state: "passive", ...counts, activeAtMs: undefined, ...unknown };
}
