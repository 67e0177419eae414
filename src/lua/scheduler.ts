import { LRUCache } from "lru-cache";
import type { Clock } from "../model/environment.js";
import { Failure } from "../model/failure.js";
import type { Job } from "./job.js";
import type { LuaLimits } from "./limits.js";
import { type Interruption, type Mode, NEEDS_WATCHDOG, OVERRAN, TRIAL_MS } from "./sandbox/budget.js";
import type { Sandbox } from "./sandbox/sandbox.js";
import type { Watchdog } from "./watchdog.js";

/** A tier starts steps for this long in one turn of the event loop. */
const SLICE_MS = 4;
const UNGUARDED_STEPS_PER_CLOCK_READ = 8;
/** A stop counts against a script that had the CPU for this share of its time. */
const FAIR_SHARE = 0.8;
/** A starved step is run again with more time, up to this many times the limit. */
const MAX_STRETCH = 8;
/** Converting a large document takes time that is not the script's. Each this many bytes earn the limit again. */
const BYTES_PER_TIME_LIMIT = 4 * 1024 * 1024;
/** More quick work is expected for this long after the last. */
const QUICK_WORK_MS = 1000;

interface Ticket {
  readonly job: Job;
  readonly arrival: number;
  stretch: number;
}

/** The jobs that wait with one program, and what is known of it. */
interface Queue {
  readonly trials: Ticket[];
  readonly overruns: Ticket[];
  /** Its last trial finished. */
  isProven: boolean;
}

/** A program's backlog takes its turns apart, so that a caller's job never waits behind it. */
type Queues = Readonly<Record<"caller" | "backlog", Queue>>;

function emptyQueue(): Queue {
  return { trials: [], overruns: [], isProven: false };
}

/** How far a pass over tickets came. Whatever the watchdog can interrupt writes only here and to its job. */
interface Progress {
  finished: number;
  /** The position of the next ticket's job when its step began; -1 between steps. */
  stepping: number;
  interruption: Interruption | undefined;
}

function noProgress(finished = 0): Progress {
  return { finished, stepping: -1, interruption: undefined };
}

/**
 * Shares the thread among programs, in three tiers that each get a slice of every turn: short trials for programs
 * whose last trial finished, the same for all others, and the full limits for jobs that overran their trial. Within
 * a tier programs take turns. So a bad script costs the good ones a trial, and then waits among its own kind.
 *
 * Only `clock` decides when a turn ends, and results go out in order of arrival. Under a clock that stands still,
 * real time therefore leaves no trace.
 */
export class Scheduler {
  readonly counts = { waiting: 0, busyMs: 0, timeouts: 0, starved: 0 };
  readonly #sandbox: Sandbox;
  readonly #watchdog: Watchdog;
  readonly #clock: Clock;
  readonly #timeMs: number;
  readonly #queues: LRUCache<string, Queues>;
  readonly #proven = new Set<Queue>();
  readonly #unproven = new Set<Queue>();
  readonly #slow = new Set<Queue>();
  #finished: Ticket[] = [];
  #arrivals = 0;
  #isScheduled = false;
  #quickWorkAtMs = -Infinity;
  #slowRestsUntilMs = -Infinity;

  constructor(sandbox: Sandbox, watchdog: Watchdog, clock: Clock, limits: LuaLimits) {
    this.#sandbox = sandbox;
    this.#watchdog = watchdog;
    this.#clock = clock;
    this.#timeMs = limits.timeMs;
    this.#queues = new LRUCache({
      max: 4 * limits.cachedPrograms,
      maxSize: 4 * limits.cachedBytes,
      sizeCalculation: (_, script) => script.length + 1,
    });
  }

  add(job: Job, priority: keyof Queues = "caller"): void {
    if (job.isDone) return job.settle();
    const queue = this.#queuesOf(job.script)[priority];
    queue.trials.push({ job, arrival: this.#arrivals++, stretch: 1 });
    if (queue.trials.length === 1) this.#file(queue);
    this.counts.waiting++;
    this.#schedule();
  }

  #queuesOf(script: string): Queues {
    let queues = this.#queues.get(script);
    if (queues === undefined) {
      queues = { caller: emptyQueue(), backlog: emptyQueue() };
      this.#queues.set(script, queues);
    }
    return queues;
  }

  #file(queue: Queue): void {
    if (queue.trials.length > 0) (queue.isProven ? this.#proven : this.#unproven).add(queue);
    if (queue.overruns.length > 0) this.#slow.add(queue);
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    this.#clock.defer(this.#turn);
  }

  readonly #turn = (): void => {
    const clock = this.#clock;
    const startedMs = clock.elapsedMs();
    // The slow tier goes first, so that no finished answer waits for it.
    let nowMs = this.#serveSlow(startedMs);
    const quickFromMs = nowMs;
    while (this.#proven.size + this.#unproven.size > 0 && nowMs - quickFromMs < SLICE_MS) {
      nowMs = this.#serveUnproven(this.#serve(this.#proven, nowMs));
      this.#quickWorkAtMs = nowMs;
    }
    if (nowMs === startedMs) nowMs = this.#serveSlow(nowMs);
    this.counts.busyMs += nowMs - startedMs;

    const finished = this.#finished.sort((a, b) => a.arrival - b.arrival);
    this.#finished = [];
    this.counts.waiting -= finished.length;
    this.#isScheduled = false;
    if (this.counts.waiting > 0) this.#schedule();
    for (const { job } of finished) job.settle();
  };

  /** After a script has run into a limit, the other tiers have the thread for as long as that took. */
  #serveSlow(startedMs: number): number {
    if (this.#slow.size === 0 || startedMs < this.#slowRestsUntilMs) return startedMs;
    const limitsHit = (): number => this.#sandbox.counts.limitsHit + this.counts.timeouts;
    const before = limitsHit();
    const nowMs = this.#serve(this.#slow, startedMs);
    const rests = limitsHit() > before && startedMs - this.#quickWorkAtMs < QUICK_WORK_MS;
    this.#slowRestsUntilMs = rests ? 2 * nowMs - startedMs : nowMs;
    return nowMs;
  }

  /** From both ends, so that a new program does not wait for a whole flood that came just before it. */
  #serveUnproven(startedMs: number): number {
    const newest = this.#unproven.size > 1 ? [...this.#unproven].at(-1) : undefined;
    if (newest !== undefined) {
      this.#unproven.delete(newest);
      this.#runTrials(newest);
      this.#file(newest);
    }
    return this.#serve(this.#unproven, startedMs);
  }

  /** Returns the time when the tier is empty or its slice is over. */
  #serve(tier: Set<Queue>, startedMs: number): number {
    let nowMs = startedMs;
    for (const queue of tier) {
      tier.delete(queue);
      if (tier === this.#slow) this.#runInFull(queue);
      else this.#runTrials(queue);
      this.#file(queue);
      nowMs = this.#clock.elapsedMs();
      if (nowMs - startedMs >= SLICE_MS) break;
    }
    return nowMs;
  }

  #runTrials(queue: Queue): void {
    const { trials } = queue;
    let progress = noProgress();
    this.#run(trials, "unguarded", progress);
    if (progress.interruption === NEEDS_WATCHDOG) {
      progress = noProgress(progress.finished);
      if (this.#guard(trials, "guarded", TRIAL_MS, progress) !== undefined) progress.interruption = OVERRAN;
    }
    const ticket = this.#collect(trials, progress);
    queue.isProven = progress.interruption === undefined;
    if (ticket !== undefined) (queue.isProven ? trials : queue.overruns).push(ticket);
  }

  #runInFull({ overruns }: Queue): void {
    const first = overruns[0];
    if (first === undefined) return;
    const timeMs = this.#timeFor(first) * first.stretch;
    let progress = noProgress();
    let usedMs = this.#guard(overruns, "full", timeMs, progress);
    if (progress.interruption !== undefined) {
      // The heap was full. The state is fresh now, and stays so only if this step is the next to run.
      progress = noProgress(progress.finished);
      usedMs = this.#guard(overruns, "full", timeMs, progress);
    }
    const ticket = this.#collect(overruns, progress);
    if (ticket === undefined) return;
    if (usedMs !== undefined) this.#judgeStop(ticket, usedMs, ticket === first ? first.stretch : 1);
    (ticket.job.isDone ? this.#finished : overruns).push(ticket);
  }

  #timeFor({ job }: Ticket): number {
    return this.#timeMs * ((job.timeLimits ?? 1) + Math.floor(job.inputBytes / BYTES_PER_TIME_LIMIT));
  }

  #judgeStop(ticket: Ticket, usedMs: number, stretch: number): void {
    const timeMs = this.#timeFor(ticket);
    const dueMs = timeMs + SLICE_MS;
    const starved = usedMs < FAIR_SHARE * dueMs;
    if (starved && stretch < MAX_STRETCH) {
      ticket.stretch = Math.min(MAX_STRETCH, stretch * Math.max(1.5, dueMs / Math.max(usedMs, 1)));
      return;
    }
    this.counts[starved ? "starved" : "timeouts"]++;
    const message = starved
      ? "was stopped before it had had its time, because the process is short of CPU"
      : `ran for more than its limit of ${timeMs} ms`;
    ticket.stretch = 1;
    ticket.job.timeOut(new Failure("RESOURCE_EXHAUSTED", message, starved), starved);
  }

  /** Takes out the tickets that are done, and the one that the pass ended on. */
  #collect(tickets: Ticket[], { finished }: Progress): Ticket | undefined {
    const taken = tickets.splice(0, finished + 1);
    const last = taken[finished];
    last?.job.pause();
    const unfinished = last?.job.isDone === false ? taken.pop() : undefined;
    for (const ticket of taken) this.#finished.push(ticket);
    return unfinished;
  }

  /** Steps start only within a slice, so each has `timeMs` at least. Returns the CPU time if one was stopped. */
  #guard(tickets: readonly Ticket[], mode: Mode, timeMs: number, progress: Progress): number | undefined {
    const usedMs = this.#watchdog.run(timeMs + SLICE_MS, () => this.#run(tickets, mode, progress));
    if (usedMs === undefined) return undefined;
    this.#sandbox.reset();
    return tickets[progress.finished]?.job.position === progress.stepping ? usedMs : undefined;
  }

  #run(tickets: readonly Ticket[], mode: Mode, progress: Progress): void {
    const sandbox = this.#sandbox;
    const untilMs = performance.now() + SLICE_MS;
    const stepsPerRead = mode === "unguarded" ? UNGUARDED_STEPS_PER_CLOCK_READ : 1;
    let steps = 0;
    for (let job; (job = tickets[progress.finished]?.job) !== undefined; progress.finished++) {
      while (!job.isDone) {
        if (steps > 0 && steps % stepsPerRead === 0 && performance.now() > untilMs) return;
        steps++;
        sandbox.beginStep(mode);
        progress.stepping = job.position;
        progress.interruption = job.step(sandbox);
        progress.stepping = -1;
        if (progress.interruption !== undefined) return;
      }
      job.pause();
    }
  }
}
