import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Producer } from "kafkajs";

export const CUSTOMERS = Array.from({ length: 50 }, (_, index) => `c${index}`);
/** So much that nobody overdraws, which would make the balances depend on the order of the partitions. */
export const OPENING_BALANCE = 1_000_000;
const PAYEES = [...CUSTOMERS, "nobody"];
const BATCH = 50;
const PAUSE_MS = 50;

const anyOf = (names: readonly string[]): string => names[randomInt(names.length)]!;

/** Sends made-up transfers until it is stopped, and keeps its own books of them. */
export class Teller {
  readonly cents = Object.fromEntries(CUSTOMERS.map((id) => [id, OPENING_BALANCE * 100]));
  sent = 0;
  readonly #sending: Promise<void>;
  #open = true;

  constructor(producer: Producer, topic: string) {
    this.#sending = this.#send(producer, topic);
  }

  async stop(): Promise<void> {
    this.#open = false;
    await this.#sending;
  }

  async #send(producer: Producer, topic: string): Promise<void> {
    while (this.#open) {
      const batch = Array.from({ length: BATCH }, () => ({
        from: anyOf(CUSTOMERS),
        to: anyOf(PAYEES),
        cents: randomInt(1, 50_000),
      }));
      const messages = batch.map(({ from, to, cents }) => ({
        key: `t${++this.sent}`,
        value: JSON.stringify({ from, to, amount: (cents / 100).toFixed(2) }),
      }));
      await producer.send({ topic, messages });
      for (const { from, to, cents } of batch.filter(({ to }) => to in this.cents)) {
        this.cents[from]! -= cents;
        this.cents[to]! += cents;
      }
      await sleep(PAUSE_MS);
    }
  }
}
