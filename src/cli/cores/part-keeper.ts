import type { Peer } from "../../http/gateway/peer.js";
import { type Environment, sleep } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { backoffMs } from "../../model/retry.js";
import type { Controls, Orders } from "./messages.js";
import { PartProcess } from "./part-process.js";

const RESTART_BACKOFF = { firstMs: 100, maxMs: 10_000 };
/** A part that lived this long did not die of what the one before it died of. */
const STEADY_MS = 30_000;

/**
 * Keeps one part running, and its peer pointed at it. It never gives up: a part does not start while its Store is down,
 * and must be back when the Store is.
 */
export class PartKeeper {
  readonly peer: Peer;
  restarts = 0;
  #orders: Orders;
  readonly #environment: Environment;
  readonly #stopped = new AbortController();
  #process: PartProcess;
  #serving = false;

  /** Starts the first life, which `listen` then waits for. */
  constructor(peer: Peer, orders: Orders, environment: Environment) {
    this.peer = peer;
    this.#orders = orders;
    this.#environment = environment;
    this.#process = new PartProcess(orders, environment.clock);
  }

  /** Resolves once requests can be sent to the present life, or with why it did not start. */
  async listen(): Promise<Failure | undefined> {
    const url = await this.#process.listening;
    if (url instanceof Failure) return url;
    this.#serving = true;
    this.peer.moveTo(url);
    void this.#process.ended.then(() => {
      this.#serving = false;
      // Any program may take the port next, and must be sent neither documents nor the token.
      this.peer.moveTo(undefined);
    });
    return undefined;
  }

  /** Sets it to work, and restarts it until `drain`. */
  async keep(): Promise<void> {
    const { clock, random, logger } = this.#environment;
    const { signal } = this.#stopped;
    let failure: Failure | undefined;
    for (let deaths = 1; ; deaths++) {
      const startedMs = clock.elapsedMs();
      void this.ask("start");
      const ended = await this.#process.ended;
      if (signal.aborted) return;
      logger.error(
        { part: this.#orders.name, ended, reason: failure?.message },
        "A part died. Restarting it",
      );
      if (clock.elapsedMs() - startedMs > STEADY_MS) deaths = 1;
      await sleep(clock, backoffMs(random, deaths, RESTART_BACKOFF), signal);
      if (signal.aborted) return;
      this.restarts++;
      const orders = this.#orders;
      this.#process = new PartProcess(orders, clock);
      failure = await this.listen();
      // A reload has passed it by while it started.
      if (orders !== this.#orders) await this.reload(this.#orders.configText);
      if (failure === undefined) await this.peer.probe();
    }
  }

  /** Undefined while it is down or does not reply. */
  async ask<Name extends keyof Controls>(control: Name): Promise<Controls[Name] | undefined> {
    return this.#serving ? this.#process.ask(control) : undefined;
  }

  /** Gives what has changed, or why nothing has. A part that is down reads the files when it starts. */
  async reload(configText: string): Promise<Controls["reload"]> {
    if (!this.#serving) return { changed: [] };
    return (await this.#process.ask("reload", configText)) ?? "It gave no answer, and may yet reload.";
  }

  /** For its later lives. */
  reorder(configText: string): void {
    this.#orders = { ...this.#orders, configText };
  }

  /** False when the part's own drain failed. One that is still starting has no work to finish. */
  async drain(): Promise<boolean> {
    this.#stopped.abort();
    const serving = this.#serving;
    if (serving) void this.ask("drain");
    else this.kill();
    const ended = await this.#process.ended;
    if (!serving || ended === 0) return true;
    this.#environment.logger.error({ part: this.#orders.name, ended }, "A part did not finish its drain");
    return false;
  }

  kill(): void {
    this.#process.kill();
  }
}
