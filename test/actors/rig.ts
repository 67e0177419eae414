import { StoreActor } from "../../src/actors/store/store-actor.js";
import { DEFAULT_STORE_SETTINGS } from "../../src/actors/ports/store-settings.js";
import { parseAddress } from "../../src/model/address.js";
import { preparePut } from "../../src/model/document-rules.js";
import { sleep } from "../../src/model/environment.js";
import { executionsIn } from "../../src/lua/merger.js";
import { Failure, unavailable } from "../../src/model/failure.js";
import { documentFromJson } from "../../src/model/codec/json-reader.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { instantLua } from "../fakes/instant-lua.js";
import { interceptedStore } from "../fakes/intercepted-store.js";
import { LIKE_MONGODB, MemoryStore } from "../fakes/memory-store.js";
import { SeededRandom } from "../fakes/seeded-random.js";
import { testLogger } from "../support/environment.js";
import { VirtualClock } from "../../src/testing/virtual-clock.js";

export const lua = await instantLua();
export const ADD = "return function(c, i) c = c or {} c.n = (c.n or 0) + i.n return c end";
export const FAIL = "return function(c) if c then c.n = -1 end error('refused') end";
export const OUTAGE = unavailable("the backend is down");

export function must(value) {
  if (value instanceof Failure) throw new Error(value.message);
  return value;
}

/** `a` is a key in the usual collection, `other/a` one in another. */
export const address = (key) =>
  must(parseAddress(`sink://db/shop/${key.includes("/") ? key.replace("/", "/s:") : `items/s:${key}`}`));

export const create = (key, document, more = {}) => ({ action: "create", key, document, ...more });
export const replace = (key, document, more = {}) => ({ action: "replace", key, document, ...more });
export const upsert = (key, document, more = {}) => ({ action: "upsert", key, document, ...more });
export const merge = (key, source, document = {}, more = {}) => ({
  action: "merge",
  key,
  source,
  document,
  ...more,
});
export const add = (key, n, more = {}) => merge(key, ADD, { n }, more);
export const remove = (key) => ({ action: "delete", key });

/** A result in a word: its status, or its failure's code. */
export const brief = (result) =>
  result.failure
    ? result.failure.code + (result.failure.outcomeUnknown ? "?" : "")
    : result.duplicate
      ? "duplicate"
      : result.status;

export const isCommit = (kind?) => (call) =>
  call.kind === "commit" && (!kind || call.writes.some((write) => write.kind === kind));
export const isLoad = (call) => call.kind === "load";
export const isTombstoneWrite = (call) => call.kind === "writeRows" && call.table === "sides";

/** Store actors, as separate processes over one Store in memory, on a virtual clock. */
export class Rig {
  clock = new VirtualClock();
  random = new SeededRandom(1);
  /** One that the nodes share. Otherwise each has its own, of the default size. */
  budget;
  store;
  settings;

  constructor(traits = LIKE_MONGODB, settings = {}) {
    this.store = new MemoryStore(traits);
    this.settings = { ...DEFAULT_STORE_SETTINGS, ...settings };
  }

  node(merger = lua) {
    return new Node(this, merger);
  }

  settle(promise) {
    return this.clock.settle(promise);
  }

  async until(condition) {
    if (!(await this.clock.runUntil(condition, 60_000))) throw new Error("the condition never held");
  }

  encode(document) {
    return must(documentFromJson(JSON.stringify(document), this.store.traits.dialect));
  }

  decode(document) {
    if (!document) return undefined;
    const fields = JSON.parse(documentToJson(document, this.store.traits.dialect));
    delete fields._id;
    return fields;
  }

  /** What the user's collection holds, flagged or not. */
  stored(key) {
    return this.decode(this.store.peek(address(key))?.document);
  }

  prepared(key, document) {
    const { dialect, reservedFields } = this.store.traits;
    const rules = { dialect, reservedFields, maxBytes: 1 << 24, maxDepth: 100 };
    return must(preparePut(this.encode(document), address(key).key, rules));
  }

  outsideSet(key, fields) {
    this.store.outsideUpdate(address(key), this.prepared(key, { ...this.stored(key), ...fields }));
  }

  operation({ action, key, document, source, failure, returnDocument = false }) {
    const common = { action, address: address(key), returnDocument };
    if (action === "delete") return common;
    if (action === "refuse") return { action, address: common.address, failure };
    if (action !== "merge") return { ...common, document: this.prepared(key, document) };
    return { ...common, document: this.encode(document), program: { name: "test", source } };
  }
}

class Node {
  calls = [];
  source = { name: "p0", revoked: false, committedOffset: 0 };
  /** Every call fails while this is set. */
  outage;
  #rules = [];
  rig;
  actor;

  constructor(rig, merger) {
    const { clock, random, settings } = rig;
    const logger = testLogger();
    const store = interceptedStore(rig.store, async (call, endings) => {
      this.calls.push(call);
      const rule = this.#rules.find(({ matches }) => matches(call));
      if (rule && --rule.times === 0) this.#rules.splice(this.#rules.indexOf(rule), 1);
      await sleep(clock, 1);
      if (this.outage) return endings.refused(this.outage);
      return rule ? rule.handle(endings, call) : endings.perform();
    });
    this.rig = rig;
    this.actor = new StoreActor({
      name: "db",
      store,
      merger,
      settings,
      budget: rig.budget,
      environment: { clock, random, logger },
    });
  }

  /** Plays the next `times` calls that match. */
  on(matches, handle, times = 1) {
    this.#rules.push({ matches, handle, times });
  }

  /** Stops the next matching call on its way to the Store, until it is released. */
  hold(matches) {
    const held = { reached: false, release: undefined };
    const released = new Promise((resolve) => (held.release = resolve));
    this.on(matches, async ({ perform }) => {
      held.reached = true;
      await released;
      return perform();
    });
    return held;
  }

  /** The next matching call lands, then `meanwhile` happens, and the reply never comes. */
  cutReply(matches, meanwhile = () => {}) {
    this.on(matches, async ({ perform, unknown }) => {
      await perform();
      await meanwhile();
      return unknown(OUTAGE);
    });
  }

  send(operations, options = {}) {
    const built = operations.map((operation) => this.rig.operation(operation));
    return this.actor.write(built, { visible: false, caller: { left: false }, ...options });
  }

  async write(operations, options = {}) {
    return (await this.rig.settle(this.send(operations, options))).map(brief);
  }

  async read(...keys) {
    const results = await this.rig.settle(this.actor.read(keys.map(address)));
    return results.map((result) => result.failure?.code ?? this.rig.decode(result.document));
  }

  /** Hands over records from `offset` on. Each ends as "applied" or as its failure's code. */
  deliver(offset, operations, holds = []) {
    const settled = operations.map(
      (operation, index) =>
        new Promise((resolve) => {
          this.actor.apply({
            operation: this.rig.operation(operation),
            tenure: operation.from ?? this.source,
            offset: offset + index,
            once: operation.once,
            observedAtMs: 0,
            alone: operation.alone ?? false,
            settle: (failure) => resolve(failure?.code ?? "applied"),
            hold: (failure) => holds.push(failure),
          });
        }),
    );
    return Promise.all(settled);
  }

  consume(offset, operations) {
    return this.rig.settle(this.deliver(offset, operations));
  }

  count(matches) {
    return this.calls.filter(matches).length;
  }

  report(key) {
    return this.actor.addressReport(address(key).uri);
  }
}

/** Real Lua, but the clock stops a script that says `slow` for as long as `stop` gives a reason. */
export function stoppingLua(stop) {
  const failure = new Failure("RESOURCE_EXHAUSTED", "the script ran out of time");
  return {
    check: (program) => lua.check(program),
    async merge(chain) {
      const index = chain.steps.findIndex(({ program }) => program.source.includes("slow"));
      const reason = index === -1 ? undefined : stop();
      if (!reason) return lua.merge(chain);
      const timeout = {
        index: executionsIn(chain.steps.slice(0, index)),
        failure,
        starved: reason === "starved",
      };
      return { document: chain.current, timeout };
    },
  };
}
