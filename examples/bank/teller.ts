import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Producer } from "kafkajs";

const CUSTOMERS = 50;
const BATCH = 50;
const PAUSE_MS = 50;

/** Sends made-up transactions until it is stopped, and adds them up the plain way. */
export class Teller {
  readonly sums: Record<string, number> = {};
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
        id: `t${++this.sent}`,
        customer_id: `c${randomInt(CUSTOMERS)}`,
        amount: randomInt(-50_000, 50_000),
      }));
      const messages = batch.map((transaction) => ({
        key: transaction.id,
        value: JSON.stringify(transaction),
      }));
      await producer.send({ topic, messages });
      for (const { customer_id: id, amount } of batch) this.sums[id] = (this.sums[id] ?? 0) + amount;
      await sleep(PAUSE_MS);
    }
  }
}
