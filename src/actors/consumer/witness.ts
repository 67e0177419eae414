import type { LogRecord } from "../../mailboxes/log.js";
import { fingerprintOf, matchesFingerprint } from "../../mailboxes/topic-fingerprint.js";
import { type Clock, sleep } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { readRecord } from "../topics/read-range.js";
import type { ConsumedTopic } from "../topics/consumed-topic.js";
import { type PartitionRegistry, type Stop, stopAt, type Witness } from "./partition-registry.js";
import type { Standing } from "./partition-standing.js";

// Keeps the topic's fingerprint in a partition's row, whose field for it is `witness`.

const STORE_EVERY_MS = 5000;

function witnessOf(record: LogRecord): Witness {
  const { offset, timestampMs, bytes } = fingerprintOf(record);
  return { offset, timestamp_ms: timestampMs, bytes };
}

/** Why the partition is not the one that its marks speak of. A witness that was trimmed or compacted proves nothing. */
export async function stopByWitness(
  { log, topic }: ConsumedTopic,
  partition: number,
  { registered, watermarks }: Pick<Standing, "registered" | "watermarks">,
): Promise<Stop | Failure | undefined> {
  const witness = registered?.registration.witness;
  if (!witness || witness.offset < watermarks.start) return undefined;
  if (witness.offset >= watermarks.end) return stopAt(witness.offset + 1, watermarks);
  const record = await readRecord(log, topic, partition, witness.offset);
  if (!record || record instanceof Failure) return record;
  if (matchesFingerprint(record, { ...witness, timestampMs: witness.timestamp_ms })) return undefined;
  return {
    cause: "other_records",
    message:
      `Offset ${witness.offset} holds another record than the one that was read there, so the topic was made ` +
      "again or cut short. Its new records would look old: resume with a new generation.",
  };
}

/** Keeps a recent record of one tenure in the partition's row. Nothing waits for it. */
export class WitnessKeeper {
  readonly #registry: PartitionRegistry;
  readonly #markName: string;
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  #seen: Witness | undefined;
  #due: Witness | undefined;
  #storing = false;

  constructor(registry: PartitionRegistry, markName: string, clock: Clock, signal: AbortSignal) {
    this.#registry = registry;
    this.#markName = markName;
    this.#clock = clock;
    this.#signal = signal;
  }

  saw(record: LogRecord): void {
    this.#seen = witnessOf(record);
  }

  /** The group's offset was still there, so what has been seen is of this generation's topic. */
  async committed(): Promise<void> {
    this.#due = this.#seen;
    if (this.#storing) return;
    this.#storing = true;
    for (let due = this.#due; due && !this.#signal.aborted; due = this.#due) {
      if ((await this.#store(due)) && due === this.#due) this.#due = undefined;
      await sleep(this.#clock, STORE_EVERY_MS, this.#signal);
    }
    this.#storing = false;
  }

  /** False means try again. */
  async #store(witness: Witness): Promise<boolean> {
    const row = await this.#registry.read();
    if (row instanceof Failure) return false;
    if (!row || this.#signal.aborted) return true;
    const { source, stop, witness: kept } = row.registration;
    if (source !== this.#markName || stop || (kept && kept.offset >= witness.offset)) return true;
    return (await this.#registry.write({ ...row.registration, witness }, row)) === true;
  }
}
