import { sleep } from "../../model/environment.js";
import { backoffMs } from "../../model/retry.js";
import type { Failure } from "../../model/failure.js";
import { stillJoining } from "../log-failures.js";
import type { Membership } from "../log.js";
import { ConsumerSession } from "./consumer-session.js";
import { failureOf, isPassing } from "./kafka-errors.js";
import type { Subscription } from "./subscription.js";

/** So many sessions in a row may end for a passing cause before it is reported. */
const QUIET_FAILURES = 5;

/** One member of a consumer group. A kafkajs consumer that has crashed stays stopped, so this makes another. */
export class GroupMember implements Membership {
  readonly #subscription: Subscription;
  readonly #leaving = new AbortController();
  readonly #left: Promise<void>;
  #session: ConsumerSession | undefined;
  #failure: Failure | undefined;
  #reported: string | undefined;

  constructor(subscription: Subscription, onLeft: () => void) {
    this.#subscription = subscription;
    this.#failure = stillJoining(subscription.group);
    this.#left = this.#stayInGroup().then(onLeft);
  }

  get failure(): Failure | undefined {
    return this.#failure ?? this.#session?.failure;
  }

  leave(): Promise<void> {
    this.#leaving.abort();
    this.#session?.end();
    return this.#left;
  }

  sawCommitted(group: string, topic: string, offsets: readonly (number | undefined)[]): void {
    if (group === this.#subscription.group && topic === this.#subscription.topic)
      this.#session?.sawCommitted(offsets);
  }

  async #stayInGroup(): Promise<void> {
    const { environment, group, topic } = this.#subscription;
    const { signal } = this.#leaving;
    let failures = 0;
    while (!signal.aborted) {
      this.#session = new ConsumerSession(this.#subscription, {
        joined: () => this.#setFailure(undefined),
        heard: () => {
          failures = 0;
          this.#setFailure(undefined);
        },
        unheard: (failure) => this.#setFailure(failure),
        ended: (cause) => {
          if (signal.aborted) return;
          if (++failures > QUIET_FAILURES || !isPassing(cause)) this.#setFailure(failureOf(cause, topic));
          else this.#failure ??= stillJoining(group);
        },
      });
      await this.#session.run();
      await sleep(environment.clock, backoffMs(environment.random, failures, { maxMs: 1000 }), signal);
    }
  }

  /** Logs when trouble starts and when it ends, however long it lasts. */
  #setFailure(failure: Failure | undefined): void {
    this.#failure = failure;
    const { environment, group, topic } = this.#subscription;
    const { logger } = environment;
    const now = this.failure;
    if (now?.code === this.#reported) return;
    if (now) logger.warn({ group, topic, cause: now.message }, "cannot consume from Kafka; trying again");
    else logger.info({ group, topic }, "consuming from Kafka again");
    this.#reported = now?.code;
  }
}
