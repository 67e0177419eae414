import type { LogRecord } from "../../src/mailboxes/log.js";
import { DEAD_LETTER_HEADER, parseNote, REPLAY_HEADER } from "../../src/model/records/dead-letter.js";
import type { Result } from "../../src/model/operation.js";
import { intentOfRecord, must, type Ids, type Intent } from "./operations.js";
import type { World } from "./world.js";

/** An operation as a client saw it. If it took effect, it did so between the two times. */
export interface Effect extends Intent {
  readonly outcome: "applied" | "refused" | "unknown";
  readonly startMs: number;
  readonly endMs: number;
}

export interface Observation {
  readonly key: string;
  readonly ids: Ids;
  readonly startMs: number;
  readonly endMs: number;
}

export interface LoggedRecord extends Intent {
  readonly partition: number;
  readonly offset: number;
  readonly replay: boolean;
  readonly appendedMs: number;
  /** When the committed offset first passed it. */
  readonly passedMs: number;
  /** When each of its dead letters was stored. */
  readonly letteredMs: readonly number[];
}

/** What clients and the cluster saw. The checks read this, and never an actor's state. */
export class History {
  readonly effects: Effect[] = [];
  readonly observations: Observation[] = [];
  readonly #world: World;
  /** By partition, then by offset. */
  readonly #passedMs: number[][] = [];

  constructor(world: World) {
    this.#world = world;
  }

  get nowMs(): number {
    return this.#world.clock.elapsedMs();
  }

  /** With no result, the node crashed. */
  answered(intent: Intent, startMs: number, result: Result | undefined): void {
    if (!result || ("failure" in result && result.failure.outcomeUnknown))
      this.ended(intent, startMs, "unknown");
    else this.ended(intent, startMs, "failure" in result ? "refused" : "applied");
  }

  ended(intent: Intent, startMs: number, outcome: Effect["outcome"]): void {
    this.#world.record(
      `${intent.kind} ${intent.key} ${intent.id}, sent at ${startMs.toFixed(1)}: ${outcome}`,
    );
    this.effects.push({ ...intent, outcome, startMs, endMs: outcome === "unknown" ? Infinity : this.nowMs });
  }

  observed(key: string, ids: Ids, startMs: number): void {
    this.#world.record(`read ${key}, sent at ${startMs.toFixed(1)}: ${ids?.join(" ") ?? "absent"}`);
    this.observations.push({ key, ids, startMs, endMs: this.nowMs });
  }

  committed(partition: number, offset: number): void {
    this.#world.record(`partition ${partition} committed ${offset}`);
    const passed = (this.#passedMs[partition] ??= []);
    while (passed.length < offset) passed.push(this.nowMs);
  }

  /** The Log's operations, in offset order within each partition. */
  loggedRecords(): LoggedRecord[] {
    const { cluster, clock, logSettings } = this.#world;
    const epochMs = clock.nowMs() - Math.floor(this.nowMs);
    const partitionsOf = (topic: string): LogRecord[][] =>
      cluster.topics.get(topic)?.partitions.map(({ records }) => records) ?? [];
    const letters = new Map<string, number[]>();
    for (const { headers, timestampMs } of partitionsOf(`${logSettings.topic}.dlq`).flat()) {
      const note = must(parseNote(headers[DEAD_LETTER_HEADER]));
      if (!note.replay && note.origin !== "log") continue;
      const { partition, offset } = note.replay ?? note;
      const place = `${partition}:${offset}`;
      letters.set(place, [...(letters.get(place) ?? []), timestampMs - epochMs]);
    }
    return partitionsOf(logSettings.topic).flatMap((records, partition) =>
      records.flatMap(({ key, value, offset, headers, timestampMs }) => {
        if (!key || !value) return [];
        return {
          ...intentOfRecord(key, value),
          ...{ partition, offset, replay: REPLAY_HEADER in headers, appendedMs: timestampMs - epochMs },
          passedMs: this.#passedMs[partition]?.[offset] ?? Infinity,
          letteredMs: letters.get(`${partition}:${offset}`) ?? [],
        };
      }),
    );
  }
}
