import type { MongoClient } from "mongodb";

export type Deployment = "standalone" | "replica set" | "sharded";

export const MAJORITY = { level: "majority" } as const;
const LINEARIZABLE = { level: "linearizable" } as const;

/**
 * Chooses the read concern that shows every acknowledged write. A majority read does not on a new primary, which
 * may not know how far its predecessor had committed until it has committed something itself. A linearizable read
 * does, at the price of a write, and once one has succeeded that primary's majority reads do too.
 */
export class FreshReads {
  readonly #deployment: Deployment;
  /** Counts the primaries that the driver has found. */
  #reign = 0;
  #provenReign = -1;

  constructor(client: MongoClient, deployment: Deployment) {
    this.#deployment = deployment;
    client.on("serverDescriptionChanged", ({ previousDescription: was, newDescription: is }) => {
      const isNew = was.type !== is.type || !is.electionId?.equals(was.electionId);
      if (is.type === "RSPrimary" && isNew) this.#reign++;
    });
  }

  async run<Reply>(read: (readConcern: object) => Promise<Reply>): Promise<Reply> {
    if (this.#deployment === "standalone") return read(MAJORITY);
    // A router does not tell when a shard has a new primary.
    if (this.#deployment === "sharded") return read(LINEARIZABLE);
    if (this.#provenReign === this.#reign) {
      const reign = this.#reign;
      const reply = await read(MAJORITY);
      if (reign === this.#reign) return reply;
    }
    const reign = this.#reign;
    const reply = await read(LINEARIZABLE);
    this.#provenReign = Math.max(this.#provenReign, reign);
    return reply;
  }
}
