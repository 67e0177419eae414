import type { Assignment, LogRecord } from "../../mailboxes/log.js";
import { recordBytes } from "../../mailboxes/record-size.js";
import { invariant } from "../../model/invariant.js";
import { retry } from "../../model/retry.js";
import type { Failure } from "../../model/failure.js";
import { markerHops } from "../../model/records/marker.js";
import { operationBytes } from "../../model/operation.js";
import { AppliedReplays } from "./applied-replays.js";
import { Backlog } from "./backlog.js";
import { Bundles } from "./bundles.js";
import type { PartitionPlace } from "../topics/consumed-topic.js";
import type { LiveContext } from "./consumer-context.js";
import { Detacher } from "./detacher.js";
import { FailedRecords } from "./failed-records.js";
import { WindowShare } from "./ingest-window.js";
import { type Admissible, Intake } from "./intake.js";
import { OffsetCommitter } from "./offset-committer.js";
import { OffsetTracker } from "./offset-tracker.js";
import type { TenureEvent } from "./partition-chart.js";
import { NO_COMMITTED_OFFSET, type Stop, stopAt } from "./partition-registry.js";
import type { Blocker, Progress } from "./partition-report.js";
import type { Start } from "./partition-starter.js";
import { OperationInFlight, RecordInFlight, type SettlingTenure } from "./record-in-flight.js";
import { type DecodedRange, Reservation } from "./reservation.js";
import { WitnessKeeper } from "./witness.js";

/** A turn takes no more than this, so that replies and other partitions get theirs. */
const TURN_RECORDS = 1000;
const TURN_BYTES = 2 * 1024 * 1024;

interface Chart {
  readonly state: string;
  send(event: TenureEvent): void;
}

/**
 * A partition consumer at work, from one starting offset until it is revoked, drained or must stop. Batches, ticks
 * and completions only leave a note and ask for a turn; records are taken and bundles closed in turns alone.
 */
export class PartitionTenure implements SettlingTenure {
  readonly name: string;
  readonly fold: boolean;
  revoked = false;
  readonly #context: LiveContext;
  readonly #place: PartitionPlace;
  readonly #chart: Chart;
  readonly #ending = new AbortController();
  readonly #tracker: OffsetTracker<RecordInFlight>;
  readonly #share: WindowShare;
  readonly #detacher: Detacher;
  readonly #backlog: Backlog;
  readonly #intake: Intake;
  readonly #bundles: Bundles;
  readonly #committer: OffsetCommitter;
  readonly #failed: FailedRecords;
  readonly #replays: AppliedReplays;
  readonly #witness: WitnessKeeper;
  readonly #reservation: Reservation | undefined;
  /** The offsets that may be taken now, and their decoder. */
  #range: DecodedRange;
  #taken = 0;
  /** Since when the next record has waited to be taken. */
  #nextSinceMs: number | undefined;
  #turnDue = false;
  #tickDue = false;
  #cancelTick: (() => void) | undefined;
  #passingMarker = false;
  #stop: Stop | undefined;

  constructor(context: LiveContext, assignment: Assignment, start: Start, chart: Chart) {
    const { environment, window, view, settings, counters } = context;
    const { signal } = this.#ending;
    this.name = start.markName;
    this.fold = context.consumed.fold;
    this.#context = context;
    this.#place = { partition: start.partition, partitions: start.partitions };
    this.#chart = chart;
    this.#tracker = new OffsetTracker(start.offset);
    this.#share = new WindowShare(window);
    this.#detacher = new Detacher(window);
    this.#bundles = new Bundles(settings.bundleMaxRecords);
    this.#intake = new Intake(context, this.#place, this.#wake);
    this.#backlog = new Backlog(context, assignment, start.offset, {
      arrived: this.#wake,
      outOfRange: (position, watermarks) => this.#mustStop(stopAt(position, watermarks)),
    });
    this.#witness = new WitnessKeeper(start.registry, start.markName, environment.clock, signal);
    this.#committer = new OffsetCommitter(assignment, start.offset, view, environment, signal, {
      committed: () => {
        this.#witness.committed().catch(environment.crash);
        this.#wake();
      },
      vanished: () => this.#mustStop(NO_COMMITTED_OFFSET),
    });
    const { definitions, consumed, store } = context;
    this.#range = { end: definitions ? 0 : Infinity, decoder: consumed.decoder };
    this.#reservation =
      definitions &&
      new Reservation({
        rows: store.store.rows,
        definitions,
        markName: start.markName,
        life: environment,
        signal,
        committedOffset: () => this.committedOffset,
        wake: this.#wake,
      });
    this.#replays = new AppliedReplays(context, start.markName, signal, (entry) => this.#resolve(entry));
    this.#failed = new FailedRecords(context, start.partition, this, signal, (entry) => {
      counters.deadLetters++;
      this.#resolve(entry);
    });
  }

  get committedOffset(): number {
    return this.#committer.committed;
  }

  begin(): void {
    this.#backlog.start();
  }

  takeNoMore(): void {
    this.#backlog.close();
    this.#reservation?.giveBack(this.#backlog.position);
    this.#wake();
  }

  /** Fences this tenure: whatever completes later moves nothing. */
  end(): void {
    this.revoked = true;
    this.#cancelTick?.();
    this.#ending.abort();
    this.#share.close();
    this.#backlog.close();
  }

  settled(entry: OperationInFlight, failure: Failure | undefined): void {
    if (this.revoked) return;
    // The caller is an address actor, and a bug here is not its own.
    try {
      invariant(!entry.settled, "a record settles once");
      entry.settled = true;
      if (failure) return this.#failed.add(entry, failure);
      this.#context.counters.applied++;
      if (entry.replayOf) return this.#replays.add(entry, entry.replayOf.id);
      this.#resolve(entry);
    } catch (error) {
      this.#context.environment.crash(error);
    }
  }

  report(): Progress {
    return {
      committedOffset: this.#committer.committed,
      resolvedOffset: this.#tracker.prefix,
      taken: this.#taken,
      inFlight: this.#tracker.size,
      inFlightBytes: this.#share.bytes,
      readAheadBytes: this.#backlog.bytes,
      blocker: this.#blocker(),
    };
  }

  #blocker(): Blocker | undefined {
    const nowMs = this.#context.environment.clock.elapsedMs();
    const since = (thenMs = nowMs): number => Math.round(nowMs - thenMs);
    const { failure, wanted, triedSinceMs } = this.#committer;
    if (failure) return { waitsFor: "commit", offset: wanted, waitedMs: since(triedSinceMs), failure };
    const { oldest } = this.#tracker;
    if (oldest) {
      const { waitsFor, offset, uri, heldBy } = oldest;
      return { waitsFor, offset, uri, waitedMs: since(oldest.takenAtMs), failure: heldBy };
    }
    const cause = this.#whyNotTaken();
    return cause && { ...cause, waitedMs: since(this.#nextSinceMs) };
  }

  #whyNotTaken(): Omit<Blocker, "waitedMs"> | undefined {
    const { next } = this.#backlog;
    if (next && next.offset >= this.#range.end)
      return { waitsFor: "store", offset: next.offset, failure: this.#reservation?.failure };
    return (
      this.#intake.blocker ??
      (this.#chart.state === "paused" ? { waitsFor: "window", offset: this.#backlog.position } : undefined)
    );
  }

  readonly #wake = (): void => {
    if (this.#turnDue) return;
    this.#turnDue = true;
    this.#context.environment.clock.defer(this.#turn);
  };

  readonly #turn = (): void => {
    this.#turnDue = false;
    if (this.revoked) return;
    const nowMs = this.#context.environment.clock.elapsedMs();
    if (this.#backlog.next) this.#reservation?.cover(this.#backlog.end);
    const taken = this.#taken;
    const paused = !this.#take(nowMs);
    if (!this.#backlog.next) this.#nextSinceMs = undefined;
    else if (this.#taken > taken || this.#nextSinceMs === undefined) this.#nextSinceMs = nowMs;
    if (this.revoked) return;
    const { state } = this.#chart;
    if (state === (paused ? "running" : "paused")) this.#chart.send({ type: paused ? "pause" : "resume" });
    this.#tracker.skipTo(this.#backlog.position);
    this.#detacher.look(nowMs, this.#tracker, this.#tracker.reached);
    const { oldest } = this.#tracker;
    if (oldest?.waitsFor === "marker" && !this.#passingMarker)
      this.#passMarker(oldest).catch(this.#context.environment.crash);
    this.#closeBundles(state === "draining");
    const writing = this.#committer.busy || this.#reservation?.busy;
    if (state === "draining" && !oldest && !this.#backlog.next && !writing)
      this.#chart.send({ type: "drained", stop: this.#stop });
  };

  /** Gives false when a record waits that cannot be taken now. */
  #take(nowMs: number): boolean {
    const limitBytes = this.#share.bytes + TURN_BYTES;
    for (let taken = 0, record = this.#backlog.next; record; taken++, record = this.#backlog.next) {
      if (taken === TURN_RECORDS || this.#share.bytes >= limitBytes) {
        this.#wake();
        return true;
      }
      if (record.offset >= this.#range.end) {
        const range = this.#reservation?.rangeAt(record.offset);
        // The wait for one write is too ordinary to count as a pause.
        if (!range) return !this.#reservation?.failure;
        this.#range = range;
      }
      if (!this.#share.hasRoom) {
        this.#context.window.wait(this.#wake);
        return false;
      }
      if (markerHops(record) === undefined) {
        const decoded = this.#intake.offer(record, this.#range.decoder);
        if (!decoded) return false;
        this.#admit(record, decoded, nowMs);
        this.#bundles.add(record.offset);
      } else {
        this.#track(new RecordInFlight(record, 0, nowMs, "marker"));
        this.#bundles.close(record.offset + 1);
      }
      this.#backlog.shift();
      if (taken === 0 || !this.#backlog.next) this.#witness.saw(record);
      this.#taken++;
    }
    return true;
  }

  #admit(record: LogRecord, decoded: Admissible, nowMs: number): void {
    const { store } = this.#context;
    if (decoded.kind === "nothing") return;
    if (decoded.kind === "operation") {
      const bytes = recordBytes(record) + operationBytes(decoded.operation);
      return store.apply(this.#track(new OperationInFlight(this, record, bytes, nowMs, decoded)));
    }
    const { address, failure, lineage } = decoded;
    const bytes = recordBytes(record);
    if (!address) {
      return this.#failed.add(
        this.#track(new RecordInFlight(record, bytes, nowMs, "dead_letter", lineage)),
        failure,
      );
    }
    const operation = { action: "refuse", address, failure } as const;
    const entry = new OperationInFlight(this, record, bytes, nowMs, { operation, observedAtMs: 0, lineage });
    store.apply(this.#track(entry));
  }

  #track<Entry extends RecordInFlight>(entry: Entry): Entry {
    this.#tracker.add(entry);
    this.#share.take(entry.bytes);
    return entry;
  }

  #resolve(entry: RecordInFlight): void {
    this.#tracker.resolve(entry);
    this.#share.release(entry.bytes);
    this.#wake();
  }

  #closeBundles(draining: boolean): void {
    const { prefix, reached } = this.#tracker;
    const due = this.#tickDue || draining;
    this.#tickDue = false;
    if (due) this.#bundles.close(reached);
    // What lies before a stuck record is committed on a tick too, though its bundle is not resolved.
    const commit = this.#bundles.resolve(prefix) || due;
    if (this.#stop && this.#stop.cause !== "offsets_lost") return;
    if (commit) this.#committer.request(prefix);
    invariant(
      this.#committer.wanted <= (this.#tracker.oldest?.offset ?? this.#backlog.position),
      "an offset never passes an unresolved record",
    );
    if (this.#cancelTick || this.#committer.wanted >= reached) return;
    this.#cancelTick = this.#context.environment.clock.after(this.#context.settings.bundleMaxTimeMs, () => {
      this.#cancelTick = undefined;
      this.#tickDue = true;
      this.#wake();
    });
  }

  async #passMarker(entry: RecordInFlight): Promise<void> {
    const { consumed, counters, environment } = this.#context;
    const marker = { ...this.#place, hops: markerHops(entry.record) ?? 0 };
    this.#passingMarker = true;
    const pass = async (): Promise<Failure | undefined> => (entry.heldBy = await consumed.passMarker(marker));
    await retry(environment, pass, { signal: this.#ending.signal });
    if (this.revoked) return;
    this.#passingMarker = false;
    counters.markers++;
    this.#resolve(entry);
  }

  /** With no stop, the position turned out to be in range after all, and the consumer starts afresh. */
  #mustStop(stop: Stop | undefined): void {
    if (this.revoked) return;
    this.#stop ??= stop;
    // Without a committed offset, what has been fetched may already be the new topic's.
    if (stop === NO_COMMITTED_OFFSET) this.#backlog.close();
    this.#chart.send({ type: "halt" });
    this.#wake();
  }
}
