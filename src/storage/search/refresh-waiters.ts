import PQueue from "p-queue";
import type { IndexLayout } from "./index-layout.js";
import type { Reply } from "./search-endpoint.js";

/** Of an index's refresh listeners we take a quarter, and leave the rest to other processes. */
const LISTENER_SHARE = 4;

/**
 * Each bulk with `refresh=wait_for` holds a listener on its shards, and a shard that has none left forces a refresh.
 * So only so many bulks wait on one index at once, and the others take their turn.
 */
export class RefreshWaiters {
  readonly #timeoutMs: number;
  readonly #queues = new Map<string, PQueue>();

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  /** Calls `send` with the time that is left, unless that runs out first. */
  run(layout: IndexLayout, send: (waitMs: number) => Promise<Reply>): Promise<Reply> {
    const deadlineMs = performance.now() + this.#timeoutMs;
    const interval = layout.refreshInterval;
    const hint = `while waiting for a refresh of "${layout.index}"${interval ? `, whose refresh_interval is ${interval}` : ""}`;
    return this.#queueOf(layout).add(async (): Promise<Reply> => {
      const waitMs = Math.round(deadlineMs - performance.now());
      if (waitMs <= 0) return { kind: "unsent", cause: `earlier writes used up the time ${hint}` };
      const reply = await send(waitMs);
      return reply.kind === "lost" && reply.timedOut ? { ...reply, cause: `${reply.cause} ${hint}` } : reply;
    });
  }

  #queueOf({ uuid, refreshListeners }: IndexLayout): PQueue {
    let queue = this.#queues.get(uuid);
    const concurrency = Math.max(1, Math.floor(refreshListeners / LISTENER_SHARE));
    if (queue) queue.concurrency = concurrency;
    else {
      queue = new PQueue({ concurrency });
      queue.once("idle", () => this.#queues.delete(uuid));
      this.#queues.set(uuid, queue);
    }
    return queue;
  }
}
