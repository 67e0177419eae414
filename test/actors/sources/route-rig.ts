import { parseConfig } from "../../../src/config/load.js";
import { addSources } from "../../../src/service/wiring/sources.js";
import { EffectRig } from "../effect-rig.js";
import { lua as defaultLua } from "../rig.js";

export const GROUP = "sluice-source-in";

/** A route, with `to(key)` for the addresses of the rig. Its body starts on line 2. */
export const route = (body) =>
  `local function to(key) return "sink://db/shop/items/s:" .. key end\nreturn function(record, out) ${body} end`;

/** Sends each item of the value's `ops`: a key, and what `out.send` takes besides the address. */
export const AS_TOLD = route(`for _, op in ipairs(record.value.ops) do
  out.send{ uri = to(op.key), action = op.action, program = op.program, document = op.document }
end`);

export const appending = (key, n) => ({ key, program: "append", document: { n } });

/** Runs a source named `in`, on the topic `in`, through the real configuration and wiring. */
export class RouteRig extends EffectRig {
  constructor(options = {}) {
    super(options);
    this.cluster.createTopic("in", 1);
  }

  /** `source` is a route's text, or the source's keys. */
  async deploy(source, { lua = defaultLua, programs = {}, keys = {}, prepare = undefined, ...options } = {}) {
    const isRoute = typeof source === "string";
    const all = { ...this.programs, ...programs, ...(isRoute && { way: source }) };
    const sources = { in: { topic: "in", ...(isRoute ? { route: "way", store: "db" } : source), ...keys } };
    const stores = {
      db: { storage: { driver: "embedded" }, log: { driver: "kafka", brokers: ["127.0.0.1:1"] } },
    };
    const config = parseConfig(JSON.stringify({ stores, sources }), "sluice.yaml", { dataDirectory: "." });
    const process = await this.engine({ programs: all, ...options });
    const parts = {
      stores: new Map([["db", { actor: process.node.actor, log: process.log }]]),
      backends: { connect: () => process.driver },
      environment: this.environment,
    };
    const configured = new Map(Object.entries(all).map(([name, text]) => [name, { name, source: text }]));
    await addSources(config, configured, parts, lua);
    prepare?.(process);
    process.log.consume();
    return { ...process, source: () => process.log.report().partitions.find(({ name }) => name === "in") };
  }

  /** Each is a record's value. One that is neither null nor bytes goes as JSON. */
  send(...values) {
    for (const value of values) this.sendRecord({ value });
  }

  sendRecord({ key = null, value, ...rest }) {
    const bytes = value === null || Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value));
    this.cluster.produce("in", 0, [{ key: key && Buffer.from(key), value: bytes, ...rest }]);
  }

  get taken() {
    return this.cluster.committedOffset(GROUP, "in", 0);
  }

  consumed() {
    return this.until(() => this.taken === this.cluster.partition("in", 0).end);
  }

  /** Has the next worker read the topic again, as after a crash before the offset's commit. */
  async forget(process) {
    await this.settle(process.log.stop());
    this.cluster.setCommittedOffset(GROUP, "in", 0, 0);
  }
}
