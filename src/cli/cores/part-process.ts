import { type ChildProcess, fork } from "node:child_process";
import { type Clock, sleep } from "../../model/environment.js";
import { type Failure, unavailable } from "../../model/failure.js";
import type { Controls, Orders, ToFront, ToPart } from "./messages.js";

const REPLY_TIMEOUT_MS = 5000;
/** It compiles every program, between the turns of its other work. */
const RELOAD_TIMEOUT_MS = 20_000;
/** A frozen part reads nothing, and what is sent to it would pile up in the front. */
const MAX_UNANSWERED = 64;

/** One life of a part, as its front sees it. */
export class PartProcess {
  /** Its URL, or why it did not start. */
  readonly listening: Promise<string | Failure>;
  /** With its exit code or the signal that ended it, or with the reason why the system would not run it. */
  readonly ended: Promise<number | string>;
  readonly #child: ChildProcess;
  readonly #clock: Clock;
  readonly #unanswered = new Map<number, (value: unknown) => void>();
  #nextId = 0;

  constructor(orders: Orders, clock: Clock) {
    this.#clock = clock;
    const child = fork(process.argv[1] ?? "", ["serve-part", orders.name], {
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    this.#child = child;
    this.ended = new Promise((resolve) => {
      // Unlike `exit`, `close` comes after its last message.
      child.once("close", (code, signal) => resolve(code ?? String(signal)));
      child.on("error", ({ message }) => child.pid === undefined && resolve(message));
    });
    this.listening = new Promise((resolve) => {
      child.on("message", (message: ToFront) => {
        switch (message.kind) {
          case "hello":
            return this.#send({ kind: "orders", orders });
          case "listening":
            return resolve(message.url);
          case "refused":
            return resolve(unavailable(message.reason));
          case "reply":
            return this.#unanswered.get(message.id)?.(message.value);
        }
      });
      void this.ended.then((how) => {
        resolve(unavailable(`${orders.name} ended before it was ready (${how}).`));
        for (const settle of this.#unanswered.values()) settle(undefined);
      });
    });
  }

  /** Undefined when it ends first, or does not reply in time. */
  async ask<Name extends keyof Controls>(
    control: Name,
    configText?: string,
  ): Promise<Controls[Name] | undefined> {
    if (this.#unanswered.size >= MAX_UNANSWERED) return undefined;
    const id = this.#nextId++;
    const replied = new AbortController();
    let reply: Controls[Name] | undefined;
    this.#unanswered.set(id, (value) => {
      this.#unanswered.delete(id);
      reply = value as Controls[Name] | undefined;
      replied.abort();
    });
    this.#send({ kind: "control", id, control, configText });
    await sleep(this.#clock, control === "reload" ? RELOAD_TIMEOUT_MS : REPLY_TIMEOUT_MS, replied.signal);
    return reply;
  }

  kill(): void {
    this.#child.kill("SIGKILL");
  }

  /** A send fails only when the part is gone, which `ended` tells. */
  #send(message: ToPart): void {
    this.#child.send(message, () => undefined);
  }
}
