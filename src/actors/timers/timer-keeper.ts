import { type Environment, sleep } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { backoffMs } from "../../model/retry.js";
import { Bell } from "../supervision/bell.js";
import { Vigil } from "../topics/vigil.js";
import { sweep, type SweepParts } from "./sweep.js";

/** Other processes' relays file wakes too, and nothing tells of those. */
const POLL_MS = 400;
/** Timers that are due a moment apart share a sweep. */
const REST_MS = 20;
/** With no timer due, the stream times are still moved on this often, for inspection. */
const REFRESH_MS = 10_000;

export interface KeeperReport {
  /** `idle`, `sweeping` or `blocked`, or its supervisor's. */
  readonly state: string;
  /** How long the present sweep, or the present failures, have lasted. */
  readonly blockedMs: number;
  readonly waitsFor: string | undefined;
  readonly failure: Failure | undefined;
}

/** The actor that sweeps a Store's timers as they come due. It holds nothing but the time of the next look. */
export class TimerKeeper {
  readonly #parts: SweepParts;
  readonly #clocks: () => readonly string[];
  readonly #environment: Environment;
  readonly #bell: Bell;
  #vigil: Vigil | undefined;
  #failure: Failure | undefined;
  #busySinceMs: number | undefined;
  #refreshedAtMs = -Infinity;

  /** `clocks` are those that are moved on even when no timer follows them. */
  constructor(parts: SweepParts, clocks: () => readonly string[], environment: Environment) {
    this.#parts = parts;
    this.#clocks = clocks;
    this.#environment = environment;
    this.#bell = new Bell(environment.clock);
  }

  /** A wake has been filed for that time. */
  filed(atMs: number): void {
    if (atMs < this.#environment.clock.nowMs() + POLL_MS) this.#bell.ring();
  }

  report(): KeeperReport {
    const vigil = this.#vigil;
    const sinceMs = this.#busySinceMs;
    return {
      state: this.#failure ? "blocked" : vigil ? "sweeping" : "idle",
      blockedMs: sinceMs === undefined ? 0 : Math.round(this.#environment.clock.elapsedMs() - sinceMs),
      waitsFor: vigil?.waitsFor || undefined,
      failure: this.#failure ?? vigil?.failure,
    };
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, random } = this.#environment;
    for (let failures = 0; !signal.aborted;) {
      this.#bell.reset();
      this.#busySinceMs ??= clock.elapsedMs();
      const restMs = await this.#step(signal);
      this.#failure = restMs instanceof Failure ? restMs : undefined;
      if (restMs instanceof Failure) {
        await sleep(clock, backoffMs(random, ++failures), signal);
        continue;
      }
      failures = 0;
      this.#busySinceMs = undefined;
      await sleep(clock, REST_MS, signal);
      if (restMs > REST_MS) await this.#bell.wait(restMs - REST_MS, signal);
    }
  }

  /** Gives how long nothing more is expected. */
  async #step(signal: AbortSignal): Promise<number | Failure> {
    const { clock } = this.#environment;
    const heads = await this.#parts.wakes.heads();
    if (heads instanceof Failure) return heads;
    const wallMs = clock.nowMs();
    const clocks = new Map(
      heads.filter(({ atMs }) => atMs <= wallMs).map(({ clock, atMs }) => [clock, atMs]),
    );
    if (clock.elapsedMs() - this.#refreshedAtMs >= REFRESH_MS) {
      this.#refreshedAtMs = clock.elapsedMs();
      for (const name of [...this.#clocks(), ...heads.map((head) => head.clock)]) clocks.set(name, 0);
    }
    if (clocks.size > 0) {
      const woke = await sweep(this.#parts, { clocks, wallMs }, (this.#vigil = new Vigil(clock, signal)));
      this.#vigil = undefined;
      if (woke) return woke instanceof Failure ? woke : 0;
    }
    const laterMs = heads.map(({ atMs }) => atMs).filter((atMs) => atMs > wallMs);
    return Math.ceil(Math.min(POLL_MS, Math.min(...laterMs) - clock.nowMs()));
  }
}
