import type { Provenance } from "../../model/records/dead-letter.js";
import { letterId } from "../../model/records/letter-id.js";
import { encodeNamedOperation } from "../../model/records/log-record.js";
import { retry } from "../../model/retry.js";
import type { Failure } from "../../model/failure.js";
import { writerTagText } from "../../model/records/writer-tag.js";
import type { OutgoingLetter } from "../topics/dead-letter-sender.js";
import type { Tenure } from "../ports/store-port.js";
import type { LiveContext } from "./consumer-context.js";
import type { RecordInFlight } from "./record-in-flight.js";

const LETTERS_PER_SEND = 500;

interface Failed {
  readonly entry: RecordInFlight;
  readonly failure: Failure;
}

/** Turns one partition's failed records into dead letters, and reports each once the Log has acknowledged it. */
export class FailedRecords {
  readonly #context: LiveContext;
  readonly #partition: number;
  readonly #tenure: Tenure;
  readonly #signal: AbortSignal;
  readonly #onSent: (entry: RecordInFlight) => void;
  /** Bounded by the window, since these records are still in flight. */
  readonly #waiting: Failed[] = [];
  #sending = false;
  /** The offsets of those that a document's mark lists, as of the committed offset `#listedFrom`. */
  #listed: number[] = [];
  #listedFrom = 0;

  constructor(
    context: LiveContext,
    partition: number,
    tenure: Tenure,
    signal: AbortSignal,
    onSent: (entry: RecordInFlight) => void,
  ) {
    this.#context = context;
    this.#partition = partition;
    this.#tenure = tenure;
    this.#signal = signal;
    this.#onSent = onSent;
  }

  /** One stuck record holds the committed offset back, and the marks of failing documents would then grow without end. */
  get areTooMany(): boolean {
    const { committedOffset } = this.#tenure;
    if (committedOffset > this.#listedFrom) this.#listed = this.#listed.filter((at) => at >= committedOffset);
    this.#listedFrom = committedOffset;
    return this.#listed.length >= this.#context.window.limits.maxListedFailures;
  }

  add(entry: RecordInFlight, failure: Failure): void {
    if (entry.uri !== undefined) this.#listed.push(entry.offset);
    entry.waitsFor = "dead_letter";
    entry.heldBy = undefined;
    this.#waiting.push({ entry, failure });
    if (this.#sending) return;
    this.#sending = true;
    const { clock, crash } = this.#context.environment;
    clock.defer(() => void this.#sendAll().catch(crash));
  }

  async #sendAll(): Promise<void> {
    const signal = this.#signal;
    while (this.#waiting.length > 0 && !signal.aborted)
      await retry(this.#context.environment, () => this.#sendSome(), { signal });
    this.#sending = false;
  }

  async #sendSome(): Promise<Failure | undefined> {
    const batch = this.#waiting.splice(0, LETTERS_PER_SEND);
    const outcomes = await this.#context.deadLetters.send(batch.map((failed) => this.#letter(failed)));
    if (this.#signal.aborted) return undefined;
    batch.forEach(({ entry }, index) => outcomes[index] ?? this.#onSent(entry));
    const outage = outcomes.find((outcome) => outcome !== undefined);
    if (!outage) return undefined;
    this.#waiting.unshift(...batch.filter((_, index) => outcomes[index]));
    for (const { entry } of this.#waiting) entry.hold(outage);
    return outage;
  }

  #letter({ entry, failure }: Failed): OutgoingLetter {
    const { replayOf, offset, rank, uri } = entry;
    const record = this.#contentOf(entry);
    return replayOf
      ? {
          provenance: replayOf,
          failure,
          record,
          uri,
          replay: { partition: this.#partition, offset, markName: this.#tenure.name },
        }
      : {
          provenance: this.#provenance(entry),
          failure,
          record,
          uri,
          rank,
          committed: this.#tenure.committedOffset,
        };
  }

  /** One of a route's operations is kept as a record of the Store's Log, so that its replay applies it alone. */
  #contentOf({ routed, record }: RecordInFlight): OutgoingLetter["record"] {
    if (!routed) return record;
    const { operation, observedAtMs } = routed;
    const value = encodeNamedOperation(operation, this.#context.store.rules.dialect, observedAtMs);
    return { key: Buffer.from(operation.address.uri, "latin1"), value };
  }

  #provenance({ once, offset, rank, record }: RecordInFlight): Provenance {
    const { origin, name, topic } = this.#context.consumed;
    // Copies of a writer's record lie at several offsets, and must still be replayed only once.
    const id = once?.kind === "writer" ? writerTagText(once) : letterId(this.#tenure.name, offset, rank);
    return { id, origin, name, topic, partition: this.#partition, offset, timestamp_ms: record.timestampMs };
  }
}
