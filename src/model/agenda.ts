// What a document remembers of its effects, as two marks. Like all marks they survive a Put, move to the tombstone
// with a delete, and are compared by their sequence. Unlike the others they never expire.

import { type Cause, clockOf, NO_CAUSE, type Timer } from "./effects.js";

/** Names the journal row that holds the effects of the document's latest commit that had any. */
export const SENT_MARK = "sent:";
/** Holds the document's timers. Its sequence counts their changes. */
export const TIMERS_MARK = "timers:";

export function isEffectMark({ name }: { readonly name: string }): boolean {
  return name === TIMERS_MARK || name.startsWith(SENT_MARK);
}

/** The earliest wake that has been filed on a clock, and not yet heard. */
export interface FiledWake {
  readonly clock: string;
  readonly atMs: number;
  readonly sends: boolean;
}

export interface Agenda {
  /** In the order of setting. */
  readonly timers: readonly Timer[];
  /** Each timer has one on its clock that is no later than it. */
  readonly wakes: readonly FiledWake[];
}

export const NO_AGENDA: Agenda = { timers: [], wakes: [] };

type StoredTimer = [
  name: string,
  atMs: number,
  clock: string,
  program: string | null,
  documentBase64: string | null,
  chain?: [hops: number, senders: readonly string[]],
];

export type StoredAgenda = [timers: StoredTimer[], wakes: [clock: string, atMs: number, sends: boolean][]];

export function encodeAgenda({ timers, wakes }: Agenda): StoredAgenda {
  return [timers.map(encodeTimer), wakes.map(({ clock, atMs, sends }) => [clock, atMs, sends])];
}

function encodeTimer(timer: Timer): StoredTimer {
  const { name, atMs, program, document, cause } = timer;
  const stored: StoredTimer = [
    name,
    atMs,
    clockOf(timer),
    program ?? null,
    document?.toString("base64") ?? null,
  ];
  if (cause.hops > 0) stored[5] = [cause.hops, cause.senders];
  return stored;
}

/** Throws on what Sluice never wrote. */
export function decodeAgenda([timers, wakes]: StoredAgenda): Agenda {
  return {
    timers: timers.map(decodeTimer),
    wakes: wakes.map(([clock, atMs, sends]) => ({ clock, atMs, sends })),
  };
}

function decodeTimer([name, atMs, clock, program, document, chain]: StoredTimer): Timer {
  if (typeof name !== "string" || typeof clock !== "string" || !Number.isFinite(atMs))
    throw new TypeError("not a timer");
  const [hops, senders] = chain ?? [0, NO_CAUSE.senders];
  const cause: Cause = { source: clock || undefined, hops, senders };
  return {
    name,
    atMs,
    program: program ?? undefined,
    document: document ? Buffer.from(document, "base64") : undefined,
    cause,
  };
}

/** A journal row's name. Of two rows with effects of one document, the later has the higher `stamp`. */
export interface RowId {
  readonly stamp: number;
  readonly nonce: number;
}

export function sameRow(a: RowId | undefined, b: RowId | undefined): boolean {
  return a?.stamp === b?.stamp && a?.nonce === b?.nonce;
}
