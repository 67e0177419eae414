import { retry } from "../../model/retry.js";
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
    const { environment, settings } = this.#context;
    const expiry = new AbortController();
    let last = unavailable(`Kafka did not answer within ${settings.requestTimeoutMs} ms`);
    let unanswered = 0;
    let mayPass = false;
    const attempt = async (): Promise<T | Failure> => {
      mayPass = false;
      try {
        return await work();
      } catch (error) {
        if (this.#closed) return LOG_CLOSED;
        client.forget();
        mayPass = isUnanswered(error) ? ++unanswered < MAX_UNANSWERED : isPassing(error);
        return (last = failureOf(error, client.topic));
      }
    };
    this.#calls++;
    const options = { firstMs: 10, maxMs: 250, signal: expiry.signal, onFailure: () => mayPass };
    const tries = retry(environment, attempt, options).finally(() => this.#calls--);
    return new Promise((resolve) => {
      const cancel = environment.clock.after(settings.requestTimeoutMs, () => {
        expiry.abort();
        resolve(last);
      });
      void tries.then(resolve).finally(cancel);
    });
  }

  close(): void {
    this.#closed = true;
  }
}
