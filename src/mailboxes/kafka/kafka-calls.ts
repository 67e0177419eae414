import { sleep } from "../../model/environment.js";
import { backoffMs } from "../../model/retry.js";
import { type Failure, overloaded, unavailable } from "../../model/failure.js";
import { LOG_CLOSED } from "../log-failures.js";
import type { KafkaClient, KafkaContext } from "./kafka-client.js";
import { failureOf, isPassing, isUnanswered } from "./kafka-errors.js";

const MAX_CALLS = 1024;
/** Enough to get past stale connections. More would only delay the news of an outage. */
const MAX_UNANSWERED = 3;

/** Gives the calls of one Log their retries and their time limit, and bounds their number. */
export class KafkaCalls {
  readonly #context: KafkaContext;
  #calls = 0;
  #closed = false;

  constructor(context: KafkaContext) {
    this.#context = context;
  }

  /** `work` must be safe to repeat. */
  async run<T>(client: KafkaClient<unknown>, work: () => Promise<T>): Promise<T | Failure> {
    if (this.#closed) return LOG_CLOSED;
    if (this.#calls >= MAX_CALLS) return overloaded(`${MAX_CALLS} calls already wait for Kafka`);
    const { clock, random } = this.#context.environment;
    const { requestTimeoutMs } = this.#context.settings;
    let last = unavailable(`Kafka did not answer within ${requestTimeoutMs} ms`);
    let expired = false;
    const attempts = async (): Promise<T | Failure> => {
      for (let failures = 1, unanswered = 0; !expired; failures++) {
        try {
          return await work();
        } catch (error) {
          if (this.#closed) return LOG_CLOSED;
          client.forget();
          last = failureOf(error, client.topic);
          if (!(isUnanswered(error) ? ++unanswered < MAX_UNANSWERED : isPassing(error))) break;
          await sleep(clock, backoffMs(random, failures, { firstMs: 10, maxMs: 250 }));
        }
      }
      return last;
    };
    this.#calls++;
    return new Promise((resolve) => {
      const cancel = clock.after(requestTimeoutMs, () => {
        expired = true;
        resolve(last);
      });
      void attempts().then((result) => {
        this.#calls--;
        cancel();
        resolve(result);
      });
    });
  }

  close(): void {
    this.#closed = true;
  }
}
