// A Merge's execution can have effects beyond its document: messages, events and timers. Here they are only data.
// They happen when the commit that holds the execution's result does, which `actors/effects` sees to.

import type { Address } from "./address.js";
import type { Document, DocumentRules } from "./document.js";
import type { Failure } from "./failure.js";
import type { Program } from "./operation.js";

export const DEFAULT_EFFECT_LIMITS = {
  /** Messages and events of one execution. */
  maxEffects: 1000,
  /** On one document. */
  maxTimers: 100,
  maxMessageHops: 100,
  /** Messages and events that wait in a Store for its relays. At this many, callers and sources are held back. */
  maxPendingEffects: 200_000,
};

export type EffectLimits = Readonly<typeof DEFAULT_EFFECT_LIMITS>;

/** The messages and events of one execution lie in one row, which a Store must be able to hold. */
export const MAX_EXECUTION_EFFECT_BYTES = 4 * 1024 * 1024;
/** A run ends early once its effects have passed this. */
export const RUN_EFFECT_BYTES = 1024 * 1024;
/** Timers lie in the document's metadata, and every commit writes them all. */
export const MAX_TIMER_BYTES = 64 * 1024;
/** How many of a chain's latest senders a message remembers. */
const SENDERS_KEPT = 6;

/** What led to an operation. Its effects inherit it. */
export interface Cause {
  /** The source whose record began it all. Its timers follow that source's stream time. */
  readonly source: string | undefined;
  /** How many messages its chain has had. */
  readonly hops: number;
  /** The latest of the documents that sent those, with the sender of this one last. */
  readonly senders: readonly string[];
  /** Of a message: the program by which its sender hears that it has failed. */
  readonly onFailure?: string | undefined;
  /** Of a keyed source's record: it first fires that source's timers, up to this long before its own time. */
  readonly latenessMs?: number | undefined;
  /** Of a dead letter's replay. It is `overtaken` once a later record of the letter's partition has reached the document. */
  readonly replay?: "plain" | "overtaken" | undefined;
}

export const NO_CAUSE: Cause = { source: undefined, hops: 0, senders: [] };

/** The cause of what the document at `uri` sends while it handles an operation. */
export function nextHop({ source, hops, senders }: Cause, uri: string, onFailure?: string): Cause {
  return { source, hops: hops + 1, senders: [...senders.slice(1 - SENDERS_KEPT), uri], onFailure };
}

/** A record for the Log of the Store that `uri` names. */
export type Message = readonly [kind: "message", uri: string, hops: number, value: string, header: string];
/** Its bytes are in base64. */
export type Event = readonly [
  kind: "event",
  output: string,
  key: string | null,
  value: string | null,
  headers: readonly (readonly [name: string, value: string])[],
  timeMs?: number,
];
/** Has the document looked at once that stream time has come. `sends`: a timer that fires then may send messages. */
export type Wake = readonly [kind: "wake", clock: string, atMs: number, sends: boolean];

/** An effect that leaves the document, in the form in which it is stored until it has. */
export type Outgoing = Message | Event | Wake;

export function outgoingBytes(item: Outgoing): number {
  const FRAMING = 32;
  if (item[0] === "wake") return FRAMING + item[1].length;
  if (item[0] === "message") return FRAMING + item[1].length + item[3].length + item[4].length;
  const [, output, key, value, headers] = item;
  const headerBytes = headers.reduce((sum, [name, text]) => sum + name.length + text.length, 0);
  return FRAMING + output.length + (key?.length ?? 0) + (value?.length ?? 0) + headerBytes;
}

/** The name of the timer that `ctx.expire` sets. No other timer's name is empty. */
export const EXPIRY = "";
/** The clock of the timers that no source led to. Any other clock is a source's name. */
export const LOG_CLOCK = "";

export interface Timer {
  readonly name: string;
  readonly atMs: number;
  /** Merges `document` by this configured program. An expiry has neither, and deletes. */
  readonly program: string | undefined;
  readonly document: Document | undefined;
  /** Of its firing. */
  readonly cause: Cause;
}

export function clockOf({ cause }: Timer): string {
  return cause.source ?? LOG_CLOCK;
}

/** The timers of a clock up to a time. */
export interface Due {
  readonly clock: string;
  readonly upToMs: number;
}

/** Ties go in the order of setting. */
export function firstDue(timers: readonly Timer[], { clock, upToMs }: Due): Timer | undefined {
  let first: Timer | undefined;
  for (const timer of timers) {
    if (timer.atMs <= upToMs && clockOf(timer) === clock && !(first && first.atMs <= timer.atMs))
      first = timer;
  }
  return first;
}

/** What must fire before an operation of that time, if anything. A backlog runs ahead of the sweep, which would be late. */
export function dueBefore(
  timers: readonly Timer[],
  { source, latenessMs }: Cause,
  timeMs: number,
  wallMs: number,
): Due | undefined {
  if (source === undefined || latenessMs === undefined) return undefined;
  const due = { clock: source, upToMs: Math.min(timeMs - latenessMs, wallMs) };
  return firstDue(timers, due) && due;
}

/** An operation as a program or a route spells it. Its document follows the rules of the Store that it came from. */
export interface SpeltOperation {
  readonly uri: string;
  readonly action: string | undefined;
  readonly program: string | undefined;
  readonly document: Document | undefined;
}

/** One execution, as far as its effects depend on it. */
export interface Sender {
  readonly address: Address;
  readonly rules: DocumentRules;
  readonly timeMs: number;
  readonly cause: Cause;
}

/** Checks effects against the configuration, and gives them their stored form. No call does I/O. */
export interface EffectRules {
  readonly limits: EffectLimits;
  /** A configured program. */
  program(name: string): Program | Failure;
  message(from: Sender, operation: SpeltOperation, onFailure: string | undefined): Message | Failure;
  /** `fields` has the event's `key`, `value`, `headers` and `time`. */
  event(from: Sender, output: string, fields: Document): Event | Failure;
  /** Tells the sender of a failed message, whose cause has `onFailure`. */
  bounce(at: Sender, document: Document | undefined, failure: Failure): Message | Failure;
  /** A message that only becomes the dead letter of a timer that failed, and that a replay then applies. */
  letter(at: Sender, timer: Timer, failure: Failure): Message;
}
