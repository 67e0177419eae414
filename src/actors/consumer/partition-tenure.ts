import type { Assignment } from "../../mailboxes/log.js";
import { invariant } from "../../model/invariant.js";
import { retry } from "../../model/retry.js";
import type { Failure } from "../../model/failure.js";
import { markerHops } from "../../model/records/marker.js";
import { Backlog, type Head } from "./backlog.js";
import { Bundles } from "./bundles.js";
import type { Tenure } from "../ports/store-port.js";
import type { PartitionPlace } from "../topics/consumed-topic.js";
import type { Router } from "../topics/router.js";
import type { LiveContext } from "./consumer-context.js";
import { InFlight } from "./in-flight.js";
import { Intake, type WaitCause } from "./intake.js";
import { OffsetCommitter } from "./offset-committer.js";
import type { OffsetTracker } from "./offset-tracker.js";
import type { TenureEvent } from "./partition-chart.js";
import { NO_COMMITTED_OFFSET, type Stop, stopAt } from "./partition-registry.js";
import type { Blocker, Progress } from "./partition-report.js";
import type { Start } from "./partition-starter.js";
import { RecordInFlight } from "./record-in-flight.js";
import { type DecodedRange, Reservation } from "./reservation.js";
import { RouteIntake } from "./route-intake.js";
import { WitnessKeeper } from "./witness.js";

/** A turn takes no more than this, so that replies and other partitions get theirs. */
const TURN = { records: 1000, bytes: 2 * 1024 * 1024 };
const TURN_BESIDE_CALLERS = { records: 100, bytes: 64 * 1024 };
/**
 * While a backlog comes in and this share of it joins series, their actors wait, since a commit that starts later
 * holds more. Each such turn takes from the window, so the wait ends when that is full, if not before.
 */
const FOLDING_SHARE = 0.25;
/** Timers and deep flushes go by the committed offsets, and would wait out a long bundle several times. */
const EFFECTS_TICK_MS = 200;

interface Chart {
  readonly state: string;
  send(event: TenureEvent): void;
}

/**
 * A partition consumer at work, from one starting offset until it is revoked, drained or must stop. Batches, ticks
 * and completions only leave a note and ask for a turn; records are taken and bundles closed in turns alone.
 */
export class PartitionTenure implements Tenure {
  readonly name: string;
  revoked = false;
  readonly #context: LiveContext;
  readonly #place: PartitionPlace;
  readonly #chart: Chart;
  readonly #ending = new AbortController();
  readonly #inFlight: InFlight;
  readonly #tracker: OffsetTracker;
  readonly #backlog: Backlog;
  readonly #intake: Intake;
  readonly #routes: RouteIntake;
  readonly #bundles: Bundles;
  readonly #committer: OffsetCommitter;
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
    const { environment, view, settings } = context;
    const { signal } = this.#ending;
    this.name = start.markName;
    this.#context = context;
    this.#place = { partition: start.partition, partitions: start.partitions };
    this.#chart = chart;
    const { partition, offset: startOffset } = start;
    this.#inFlight = new InFlight({
      context,
      tenure: this,
      partition,
      startOffset,
      signal,
      wake: this.#wake,
    });
    this.#tracker = this.#inFlight.tracker;
    this.#bundles = new Bundles(settings.bundleMaxRecords);
    this.#intake = new Intake(context, this.#place, this.#wake);
    this.#backlog = new Backlog(context, assignment, start.offset, {
      arrived: this.#wake,
      outOfRange: (position, watermarks) => this.#mustStop(stopAt(position, watermarks)),
    });
    this.#witness = new WitnessKeeper(start.registry, start.markName, environment.clock, signal);
    this.#committer = new OffsetCommitter(assignment, start.offset, view, environment, signal, {
      prepare: (offset) => this.#inFlight.times?.store(offset, context.store.effects?.mayBeInUse ?? false),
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
    const { share } = this.#inFlight;
    const reservation = this.#reservation;
    this.#routes = new RouteIntake({ context, partition, share, reservation, signal, wake: this.#wake });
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
    this.#inFlight.share.close();
    this.#backlog.close();
  }

  report(): Progress {
    return {
      committedOffset: this.#committer.committed,
      resolvedOffset: this.#tracker.prefix,
      taken: this.#taken,
      inFlight: this.#inFlight.share.records,
      inFlightBytes: this.#inFlight.share.bytes,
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
      const { waitsFor, uri, takenAtMs, heldBy } = oldest.holder;
      return { waitsFor, offset: oldest.offset, uri, waitedMs: since(takenAtMs), failure: heldBy };
    }
    const cause = this.#whyNotTaken();
    return cause && { ...cause, waitedMs: since(this.#nextSinceMs) };
  }

  #whyNotTaken(): WaitCause | undefined {
    const { next, position } = this.#backlog;
    if (next && position >= this.#range.end)
      return { waitsFor: "store", offset: position, failure: this.#reservation?.failure };
    return (
      this.#intake.blocker ??
      this.#routes.blocker ??
      (this.#chart.state === "paused" ? { waitsFor: "window", offset: position } : undefined)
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
    if (this.#context.window.isFull && this.#tracker.thin(this.#backlog.next?.page)) this.#wake();
    this.#inFlight.nowMs = nowMs;
    const paused = !this.#take();
    if (!this.#backlog.next) this.#nextSinceMs = undefined;
    else if (this.#taken > taken || this.#nextSinceMs === undefined) this.#nextSinceMs = nowMs;
    if (this.revoked) return;
    const { state } = this.#chart;
    if (state === (paused ? "running" : "paused")) this.#chart.send({ type: paused ? "pause" : "resume" });
    this.#tracker.skipTo(this.#backlog.position);
    this.#inFlight.times?.reached(this.#tracker.reached);
    const oldest = this.#tracker.oldest?.holder;
    if (oldest instanceof RecordInFlight && oldest.waitsFor === "marker" && !this.#passingMarker)
      this.#passMarker(oldest).catch(this.#context.environment.crash);
    this.#closeBundles(state === "draining");
    const writing = this.#committer.busy || this.#reservation?.busy;
    if (state === "draining" && !oldest && !this.#backlog.next && !writing)
      this.#chart.send({ type: "drained", stop: this.#stop });
  };

  /** Gives false when a record waits that cannot be taken now. */
  #take(): boolean {
    // The next commit of the offset ends this wait, and a partition that must stop may make none.
    if (this.#inFlight.hasTooManyFailures && this.#backlog.next && !this.#stop) return false;
    const { share, joined } = this.#inFlight;
    const turn = this.#context.store.expectsCallers ? TURN_BESIDE_CALLERS : TURN;
    const limitBytes = share.bytes + turn.bytes;
    for (let taken = 0, head = this.#backlog.next; head; taken++, head = this.#backlog.next) {
      if (taken > 0) this.#routes.isFolding = this.#inFlight.joined - joined >= taken * FOLDING_SHARE;
      if (taken === turn.records || share.bytes >= limitBytes) {
        if (this.#routes.isFolding) this.#context.store.expectMore();
        this.#wake();
        return true;
      }
      const { records, index } = head;
      const offset = records.offsetAt(index);
      if (offset >= this.#range.end) {
        const range = this.#reservation?.rangeAt(offset);
        // The wait for one write is too ordinary to count as a pause.
        if (!range) return !this.#reservation?.failure;
        this.#range = range;
      }
      // A routed batch may be what fills the window, and only taking it makes room.
      if (!share.hasRoom && !(this.#routes.batch && share.records === 0)) {
        this.#context.window.wait(this.#wake);
        return false;
      }
      const { router } = this.#range.decoder;
      const isTaken = router ? this.#takeRouted(head, offset, router) : this.#takeHead(head, offset);
      if (!isTaken) return router !== undefined && !this.#routes.blocker && !this.#intake.blocker;
      this.#backlog.shift();
      if (taken === 0 || !this.#backlog.next) this.#witness.saw(records.at(index));
      this.#taken++;
    }
    this.#routes.isFolding = false;
    return true;
  }

  #takeRouted(head: Head, offset: number, router: Router): boolean {
    const { decoder, end } = this.#range;
    const yielded = this.#routes.offer(head, router, end);
    const { batch } = this.#routes;
    if (!yielded || !batch) return false;
    if (yielded.kind === "passes") {
      if (!this.#takeHead(head, offset)) return false;
    } else {
      if (yielded.kind === "operations") this.#inFlight.admitRouted(head, yielded, batch, decoder);
      else this.#inFlight.admit(head, yielded, decoder);
      this.#bundles.add(offset);
    }
    this.#routes.shift();
    return true;
  }

  #takeHead(head: Head, offset: number): boolean {
    const { decoder } = this.#range;
    if (this.#intake.blocker || !this.#inFlight.joinByKey(head, decoder)) {
      const record = head.records.at(head.index);
      if (markerHops(record) !== undefined) {
        this.#inFlight.admitMarker(head);
        this.#bundles.close(offset + 1);
        return true;
      }
      const decoded = this.#intake.offer(record, decoder);
      if (!decoded) return false;
      this.#inFlight.admit(head, decoded, decoder);
    }
    this.#bundles.add(offset);
    return true;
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
    const { environment, settings, store } = this.#context;
    const tickMs = Math.min(settings.bundleMaxTimeMs, store.effects?.inUse ? EFFECTS_TICK_MS : Infinity);
    this.#cancelTick = environment.clock.after(tickMs, () => {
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
    this.#inFlight.resolve(entry);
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
