// Every long-lived actor is an xstate actor that starts, stops and fails in the way of this file. An outage is a
// Failure, which the actor's own chart waits out. A throw or a rejection is a bug, after which nothing that the actor
// holds in memory can be trusted. So its life ends there: what it invoked is stopped, and after a backoff a new life
// begins from the chart's first state and from what is stored. After several bugs in a row the actor stays `failed`.
// The process and its other actors go on.

import { type AnyActorLogic, type AnyActorRef, createActor, fromPromise } from "xstate";
import type {
  Actor,
  AnyEventObject,
  AnyMachineSnapshot,
  EventFromLogic,
  InputFrom,
  SnapshotFrom,
} from "xstate";
import type { Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { backoffMs } from "../../model/retry.js";
import { type Life, lifeIn } from "./life.js";

const MAX_BUGS = 5;
/** Bugs that are further apart than this are not in a row. */
const FORGIVEN_MS = 300_000;
const RESTART_BACKOFF = { firstMs: 1000, maxMs: 30_000 };

/** This process's bugs so far, and its actors that are `failed` now, by kind of actor. */
export const bugTally = new Map<string, { bugs: number; failed: number }>();

/** For a chart's `"*"`. xstate would drop an event that no state takes, and with it the sign of a bug. */
export const untaken = {
  guard: ({ event }: { event: AnyEventObject }) => !event.type.startsWith("xstate."),
  actions: ({ event }: { event: AnyEventObject }) =>
    invariant(false, `an actor gets only events that its state takes, and not "${event.type}"`),
};

export interface Identity {
  /** A metric's label, so one of a fixed few. */
  readonly kind: string;
  /** Tell the log which actor of its kind this is. */
  readonly fields: object;
  readonly environment: Environment;
  /** So many bugs in a row leave it `failed`. */
  readonly maxBugs?: number;
}

function tallyOf(kind: string): { bugs: number; failed: number } {
  const tally = bugTally.get(kind) ?? { bugs: 0, failed: 0 };
  bugTally.set(kind, tally);
  return tally;
}

/** Logs and counts a bug. It is all that is needed by work which nothing awaits, and which leaves no state behind. */
export function reportBug({ kind, fields, environment }: Identity, error: unknown, message: string): void {
  tallyOf(kind).bugs++;
  environment.logger.error({ err: error, actor: kind, ...fields }, message);
}

export class Supervised<Logic extends AnyActorLogic> {
  /** Resolves once the actor has finished, has failed, or is stopped between two lives. */
  ended: Promise<void>;
  readonly #logic: Logic;
  readonly #identity: Identity;
  readonly #input: (life: Life) => InputFrom<Logic>;
  #status: "new" | "alive" | "stopping" | "restarting" | "failed" | "stopped" = "new";
  #actor: Actor<Logic> | undefined;
  /** Aborts the life's signal, or cancels the next life. */
  #interrupt: (() => void) | undefined;
  #end!: () => void;
  #latest: { readonly bug: Failure; readonly atMs: number; readonly inARow: number } | undefined;

  constructor(logic: Logic, identity: Identity, input: (life: Life) => InputFrom<Logic>) {
    this.#logic = logic;
    this.#identity = identity;
    this.#input = input;
    // Its kind has metrics before its first bug.
    tallyOf(identity.kind);
    this.ended = new Promise((resolve) => (this.#end = resolve));
  }

  /** Of the present life, or of the last if that ended well. */
  get snapshot(): SnapshotFrom<Logic> | undefined {
    return this.#actor?.getSnapshot();
  }

  /** What inspection shows: the tag of the chart's state, or else its name. Between lives, why there is none. */
  get state(): string {
    const snapshot = this.snapshot as AnyMachineSnapshot | undefined;
    return snapshot ? ([...snapshot.tags][0] ?? (snapshot.value as string)) : this.#status;
  }

  /** What ended the last life, until the next begins. */
  get bug(): Failure | undefined {
    return this.#actor ? undefined : this.#latest?.bug;
  }

  /** It has been told to stop, or has finished. */
  get stopping(): boolean {
    return this.#status === "stopping" || this.#status === "stopped";
  }

  start(): void {
    if (this.#status === "new") this.#live();
  }

  /** Gives a `failed` actor a new life and a clean record. False for any other. */
  revive(): boolean {
    if (this.#status !== "failed") return false;
    tallyOf(this.#identity.kind).failed--;
    this.#latest = undefined;
    this.ended = new Promise((resolve) => (this.#end = resolve));
    this.#live();
    return true;
  }

  /** Between lives the event is dropped, so a life must begin by looking at how things stand. */
  send(event: EventFromLogic<Logic>): void {
    if (this.#status === "alive" || this.#status === "stopping") this.#actor?.send(event);
  }

  /** Aborts the life's signal and sends the event, on which the actor must finish. No life follows. */
  stop(event?: EventFromLogic<Logic>): Promise<void> {
    if (this.#status === "failed") tallyOf(this.#identity.kind).failed--;
    if (this.#status === "alive") this.#status = "stopping";
    if (this.#status !== "stopping") this.#finish("stopped");
    this.#interrupt?.();
    if (event) this.send(event);
    return this.ended;
  }

  #live(): void {
    const { environment } = this.#identity;
    const ending = new AbortController();
    let actor: Actor<Logic> | undefined;
    const life = lifeIn(environment, ending.signal, (error) => this.#crashed(actor, error));
    const clock = {
      setTimeout: (callback: () => void, delayMs: number) => life.clock.after(delayMs, callback),
      clearTimeout: (cancel: () => void) => cancel(),
    };
    this.#status = "alive";
    this.#interrupt = () => ending.abort();
    life.guard(() => {
      this.#actor = actor = createActor<AnyActorLogic>(this.#logic, {
        clock,
        input: this.#input(life),
      }) as Actor<Logic>;
      actor.subscribe({
        error: life.crash,
        complete: () => actor === this.#actor && this.#finish("stopped"),
      });
      actor.start();
    })();
  }

  #crashed(actor: AnyActorRef | undefined, error: unknown): void {
    const { kind, environment, maxBugs = MAX_BUGS } = this.#identity;
    const { clock, random } = environment;
    const log = (message: string): void => reportBug(this.#identity, error, message);
    if (actor !== this.#actor || this.#status === "stopped") return log("An actor met a bug after its end");

    const atMs = clock.elapsedMs();
    const inARow = this.#latest && atMs - this.#latest.atMs < FORGIVEN_MS ? this.#latest.inARow + 1 : 1;
    const bug = new Failure(
      "INTERNAL",
      `The ${kind} actor met a bug in Sluice. The process's log has the details.`,
    );
    this.#latest = { bug, atMs, inARow };
    this.#actor = undefined;
    this.#interrupt?.();
    if (this.#status === "stopping") {
      log("An actor met a bug while it stopped");
      this.#finish("stopped");
    } else if (inARow >= maxBugs) {
      log("An actor met a bug, and has failed");
      tallyOf(kind).failed++;
      this.#finish("failed");
    } else {
      log("An actor met a bug, and will restart");
      this.#status = "restarting";
      this.#interrupt = clock.after(backoffMs(random, inARow, RESTART_BACKOFF), () => this.#live());
    }
    if (actor) halt(actor);
  }

  #finish(status: "failed" | "stopped"): void {
    this.#status = status;
    this.#end();
  }
}

/** When an action or a guard throws, xstate ends the chart but leaves what it invoked running. */
function halt(actor: AnyActorRef): void {
  const { status, children = {} } = actor.getSnapshot() as {
    status: string;
    children?: Record<string, AnyActorRef | undefined>;
  };
  if (status === "active") return void actor.send({ type: "xstate.stop" });
  for (const child of Object.values(children)) if (child) halt(child);
}

const choreLogic = fromPromise<void, () => Promise<void>>(({ input }) => input());

export type Chore = Supervised<typeof choreLogic>;

/** An actor with one state: it does background work until the signal aborts. */
export function chore(identity: Identity, work: (signal: AbortSignal) => Promise<void>): Chore {
  return new Supervised(
    choreLogic,
    identity,
    ({ signal }) =>
      async () =>
        work(signal),
  );
}
