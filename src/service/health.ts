import { type Environment, sleep, within } from "../model/environment.js";
import { type Failure, unavailable } from "../model/failure.js";

/** One thing that a Store needs in order to serve. */
export interface HealthCheck {
  readonly store: string;
  /** What readiness shows when it fails. The reason itself goes to the log, since `/readyz` needs no token. */
  readonly label: string;
  run(): Promise<Failure | undefined> | Failure | undefined;
}

export const LOG_UNAVAILABLE = "the Log is unavailable";

/** However often it is asked, a backend sees at most one check in this time. */
const FRESH_MS = 250;
const CHECK_TIMEOUT_MS = 2000;
/** The wait is taken in steps, so that one long turn of our own event loop does not pass for a silent backend. */
const TIMEOUT_STEPS = 20;
/** A Store that readiness does not need must not make it slow either, since probes have short time limits. */
const OPTIONAL_WAIT_MS = 200;

export class Health {
  /** The Stores without which the process is ready all the same. */
  readonly optional: readonly string[];
  readonly #checks: readonly SharedCheck[];

  constructor(checks: readonly HealthCheck[], environment: Environment, optional: readonly string[] = []) {
    this.optional = optional;
    this.#checks = checks.map((check) => new SharedCheck(check, optional.includes(check.store), environment));
  }

  /** By Store: `ok`, or the label of its first failing check. */
  async stores(): Promise<Record<string, string>> {
    const failures = await Promise.all(
      this.#checks.map((shared) => (shared.isOptional ? shared.lately() : shared.failure())),
    );
    const states = new Map<string, string>();
    for (const [index, { check }] of this.#checks.entries()) {
      if ((states.get(check.store) ?? "ok") === "ok")
        states.set(check.store, failures[index] ? check.label : "ok");
    }
    return Object.fromEntries(states);
  }
}

/** Everyone who asks shares one run. While a stalled backend holds that run, they are answered at once. */
class SharedCheck {
  readonly check: HealthCheck;
  readonly isOptional: boolean;
  readonly #environment: Environment;
  #verdict: Promise<Failure | undefined> = Promise.resolve(undefined);
  #staleAtMs = 0;
  #failing = false;
  #latest: Failure | undefined = unavailable("it has not answered yet");

  constructor(check: HealthCheck, isOptional: boolean, environment: Environment) {
    this.check = check;
    this.isOptional = isOptional;
    this.#environment = environment;
  }

  failure(): Promise<Failure | undefined> {
    if (this.#environment.clock.elapsedMs() >= this.#staleAtMs) this.#verdict = this.#run();
    return this.#verdict;
  }

  /** The verdict of this run if that comes soon, or else of the one before. */
  async lately(): Promise<Failure | undefined> {
    await within(this.#environment.clock, OPTIONAL_WAIT_MS, this.failure());
    return this.#latest;
  }

  async #run(): Promise<Failure | undefined> {
    const { clock, logger } = this.#environment;
    const ended = new AbortController();
    this.#staleAtMs = Infinity;
    const run = Promise.resolve(this.check.run()).finally(() => {
      this.#staleAtMs = clock.elapsedMs() + FRESH_MS;
      ended.abort();
    });
    for (let step = 0; step < TIMEOUT_STEPS && !ended.signal.aborted; step++)
      await sleep(clock, CHECK_TIMEOUT_MS / TIMEOUT_STEPS, ended.signal);
    const failure = ended.signal.aborted ? await run : unavailable(`no answer within ${CHECK_TIMEOUT_MS} ms`);
    const { store, label } = this.check;
    const verdict = this.isOptional ? "Going on, though" : "Not ready:";
    if (failure && !this.#failing) logger.warn({ store, reason: failure.message }, `${verdict} ${label}`);
    if (!failure && this.#failing) logger.info({ store }, `No longer: ${label}`);
    this.#failing = failure !== undefined;
    return (this.#latest = failure);
  }
}
