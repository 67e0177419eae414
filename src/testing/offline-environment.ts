import { createCipheriv } from "node:crypto";
import type { Environment, Logger, Random } from "../model/environment.js";
import { VirtualClock } from "./virtual-clock.js";

/**
 * The actors' own waits pass on the virtual clock while the wall clock stands still, until it is set. So every time that
 * a program sees is one that the test chose, and a month goes by with none of the polls that a month would hold.
 */
export class HeldClock extends VirtualClock {
  constructor(public wallMs: number) {
    super();
  }

  override nowMs(): number {
    return this.wallMs;
  }
}

/** It gives the same on every run, so a case that passes once always does. */
export class OfflineEnvironment implements Environment {
  readonly clock: HeldClock;
  readonly random = repeatableRandom();
  /** The first bug that an actor has logged. */
  bug: Error | undefined;
  readonly logger: Logger = {
    debug: () => undefined,
    info: () => undefined,
    warn: () => undefined,
    error: (fields, message) =>
      void ("err" in fields && (this.bug ??= new Error(message, { cause: fields.err }))),
  };

  constructor(startMs: number) {
    this.clock = new HeldClock(startMs);
  }
}

function repeatableRandom(): Random {
  const stream = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16));
  const bytes = (count: number): Buffer => stream.update(Buffer.alloc(count));
  return { bytes, fraction: () => bytes(6).readUIntLE(0, 6) / 2 ** 48 };
}
