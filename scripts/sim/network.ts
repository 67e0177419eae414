import { sleep, type Clock } from "../../src/model/environment.js";
import { unavailable } from "../../src/model/failure.js";
import { type Rows, type RowWrite, sameVersion, type Store } from "../../src/storage/store.js";
import { interceptedStore, type StoreCall } from "../../test/fakes/intercepted-store.js";
import type { LogFault } from "../../test/fakes/memory-log.js";
import type { MemoryStore } from "../../test/fakes/memory-store.js";
import { tornListing } from "./torn-listing.js";
import type { World } from "./world.js";

const LOST = unavailable("the Store did not answer");

/** What lies between the nodes and their Stores and Logs. */
export class Network {
  /** The chance that a call goes wrong. */
  faultRate = 0;
  /** Until then every call to a Store is refused. */
  outageEndsMs = 0;
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
  }

  /** Requests travel on the world's clock, so they land after a crash. Replies travel on the node's. */
  connect(store: MemoryStore, node: Clock, onCall: (call: StoreCall) => void): Store {
    const world = this.#world;
    const { clock, random } = world;
    const rows = world.hasEffects ? this.#tearing(store) : store.rows;
    return interceptedStore(
      store,
      async (call, endings) => {
        onCall(call);
        const fate = clock.elapsedMs() < this.outageEndsMs ? "refused" : this.#fate(["late", "rolled-back"]);
        await sleep(clock, this.#latencyMs());
        const undo = fate === "rolled-back" && world.rollbacks ? rollbackOf(store, call) : undefined;
        let reply;
        if (fate === "refused") reply = endings.refused(LOST);
        else if (fate === "late") clock.after(random.between(1, 3000), () => void endings.perform());
        else if (fate !== "request-lost") {
          const performed = endings.perform();
          if (undo) clock.after(random.between(1, 300), undo());
          if (!fate) reply = await performed;
        }
        if (fate) world.reached(`store call ${fate}`);
        await sleep(node, this.#latencyMs());
        return reply ?? (fate ? endings.unknown(LOST) : (reply as never));
      },
      rows,
    );
  }

  #tearing({ rows }: MemoryStore): Rows {
    const world = this.#world;
    return {
      get: (...args) => rows.get(...args),
      write: (...args) => rows.write(...args),
      expire: (...args) => rows.expire(...args),
      list(table, prefix, after, limit) {
        if (!world.stormy || !world.random.chance(0.2)) return rows.list(table, prefix, after, limit);
        const list = () =>
          rows.peek(table).filter(({ key }) => key.startsWith(prefix) && key > (after ?? ""));
        return tornListing(list, () => world.pause(300), limit);
      },
    };
  }

  logFault(): LogFault {
    const fate = this.#fate([]);
    return { delayMs: this.#latencyMs(), replyDelayMs: this.#latencyMs(), ...(fate && { fate }) };
  }

  #fate<More extends string>(more: readonly More[]): LogFault["fate"] | More {
    const { random } = this.#world;
    if (!random.chance(this.faultRate)) return undefined;
    return random.pick(["refused", "request-lost", "reply-lost", ...more] as const);
  }

  #latencyMs(): number {
    const { random } = this.#world;
    return random.chance(this.faultRate / 2) ? random.between(20, 2500) : random.between(1, 6);
  }
}

/**
 * A search primary shows a write before its replica has it, and may then die. The first function is called just
 * after the commit; the one that it gives takes back the writes that nothing has built on since.
 */
function rollbackOf(store: MemoryStore, call: StoreCall): (() => () => void) | undefined {
  if (call.kind === "writeRows" && call.table === "effects") return rowRollbackOf(store, call.writes);
  if (call.kind !== "commit" || store.traits.durableReads) return undefined;
  const befores = call.writes.map(({ address }) => ({ address, before: store.peek(address) }));
  return () => {
    const changes = befores.map((change) => ({ ...change, after: store.peek(change.address) }));
    return () => {
      for (const { address, before, after } of changes) {
        const now = store.peek(address);
        if (now && after && sameVersion(now.version, after.version)) store.rollBack(address, before);
      }
    };
  };
}

function rowRollbackOf({ rows }: MemoryStore, writes: readonly RowWrite[]): () => () => void {
  const peek = (key: string) => rows.peek("effects").find((row) => row.key === key);
  const befores = writes.map(({ key }) => ({ key, before: peek(key) }));
  return () => {
    const changes = befores.map((change) => ({ ...change, after: peek(change.key) }));
    return () => {
      for (const { key, before, after } of changes)
        if (after && peek(key)?.version === after.version) rows.rollBack("effects", key, before);
    };
  };
}
