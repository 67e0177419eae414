import { openReaders, SchemaFault } from "../../../src/actors/sources/record-readers.js";
import { routeDecoder, SourceRouter } from "../../../src/actors/sources/source-router.js";
import type { RecordDecoder } from "../../../src/actors/topics/consumed-topic.js";
import type { RouteRunner } from "../../../src/lua/routing.js";
import { parseAddress } from "../../../src/model/address.js";
import { sleep } from "../../../src/model/environment.js";
import { Failure, invalid, tooLarge } from "../../../src/model/failure.js";
import { DEAD_LETTER_HEADER, parseNote } from "../../../src/model/records/dead-letter.js";
import type { SimNode } from "../node.js";
import { idsOf, MERGES, must, STORE } from "../operations.js";
import type { Workload } from "../workload.js";
import type { World } from "../world.js";

const TOPIC = "orders";
const KEYS = ["a", "b", "c"];
const PATHS = ["sim/lines", "sim/moved"];

/** It raises after it has sent, which must take all of that back. */
const routeTo = (path: string): string => `return function(record, out)
  for _, line in ipairs(record.value.lines) do
    local uri = sluice.uri("sink://${STORE}/${path}", line.key)
    if line.creates then out.send{ uri = uri .. "-" .. line.creates, action = "create", document = { ids = { line.id } } }
    else out.send{ uri = uri, program = line.program, document = { id = line.id } } end
  end
  assert(not record.value.raises)
end`;
const ROUTES = [...PATHS.map(routeTo), "return function() error('not yet') end"];
const PROGRAMS = new Map(Object.entries(MERGES).map(([name, source]) => [name, { name, source }]));
const CREATED = ["x", "y"];

const TIMED_OUT = tooLarge("The route ran out of time");
const STARVED = new Failure("RESOURCE_EXHAUSTED", "The process is short of CPU", true);

const READERS = await openReaders(
  { topic: TOPIC, format: "json" },
  { registry: undefined, file: () => invalid("There are no files"), warn: () => undefined },
);

interface Line {
  readonly id: string;
  readonly key: string;
  readonly program: string;
  /** It makes a document beside the key's, and so travels alone. */
  readonly creates: string | undefined;
}

interface Order {
  readonly partition: number;
  readonly offset: number;
  readonly lines: readonly Line[];
  readonly raises: boolean;
}

/** Any record may be on the edge of its time limit, so that one process finishes it and another does not. */
function unsteadyLua(world: World, node: SimNode): RouteRunner {
  const { lua, random, network } = world;
  return {
    integerBits: lua.integerBits,
    async route(batch) {
      const { ends, verdicts } = await lua.route(batch);
      await sleep(node.clock, random.between(0, 3));
      const reached = random.chance(network.faultRate) ? random.between(0, ends.length - 1) : ends.length;
      const runsOut = (): boolean => batch.timeLimits === 1 && random.chance(0.1);
      return {
        ends: ends.slice(0, reached),
        verdicts: verdicts.map((verdict) => (runsOut() ? TIMED_OUT : verdict)),
        starved: reached < ends.length ? STARVED : undefined,
      };
    },
  };
}

function decoderOf(source: string, world: World, node: SimNode): RecordDecoder {
  if (READERS instanceof SchemaFault) throw new Error(READERS.reason);
  const { rules, store } = node.actor;
  const router = new SourceRouter(
    {
      script: { kind: "route", program: { name: "lines", source } },
      ...{ topic: TOPIC, store: STORE, programs: PROGRAMS, readers: READERS },
      ...{ time: undefined, ignoresDeletes: false },
    },
    { rules, check: (address) => store.check(address) },
    unsteadyLua(world, node),
  );
  return routeDecoder(router);
}

/**
 * A source whose route differs between configurations. Either a record has a dead letter and none of its lines took
 * effect, or each line is applied or dead-lettered, once. A document has the lines of a partition in their order.
 */
export function routes(world: World): Workload {
  const { random, cluster } = world;
  const partitions = [0, 1].slice(0, random.between(1, 2));
  const configured = new Map<number, string>();
  const orders: Order[] = [];
  cluster.createTopic(TOPIC, partitions.length);

  world.equip.push((node) => {
    const route = configured.get(world.configuration) ?? random.pick([ROUTES[0]!, ...ROUTES]);
    configured.set(world.configuration, route);
    const build = (stored: unknown) =>
      Promise.resolve(decoderOf((stored as { route: string }).route, world, node));
    node.storeLog.addSource({
      ...{ name: TOPIC, log: node.log, topic: TOPIC, group: TOPIC, fold: random.chance(0.7) },
      decoder: decoderOf(route, world, node),
      recipe: { definition: { route }, retentionMs: world.storeSettings.markRetentionMs, build },
    });
  });

  const lineOf = (): Line => ({
    ...world.intent("append", random.pick(KEYS), "line"),
    program: random.pick(["append", "append", "appendIfEven"]),
    creates: random.chance(0.1) ? random.pick(CREATED) : undefined,
  });
  const produce = (): void => {
    const partition = random.pick(partitions);
    for (let count = random.between(1, 3); count > 0; count--) {
      const order = {
        lines: Array.from({ length: random.between(0, 6) }, lineOf),
        raises: random.chance(0.1),
      };
      const value = Buffer.from(JSON.stringify(order));
      const [offset = 0] = cluster.produce(TOPIC, partition, [{ key: null, value }]);
      orders.push({ ...order, partition, offset });
    }
  };
  const isDrained = (partition: number): boolean =>
    (cluster.committedOffset(TOPIC, TOPIC, partition) ?? 0) === cluster.partition(TOPIC, partition).end;

  return {
    run: () => world.whileStormy(300, produce),
    settled: () => partitions.every(isDrained),
    check: () => checkOrders(world, orders),
  };
}

function checkOrders(world: World, orders: readonly Order[]): void {
  const keys = KEYS.flatMap((key) => [key, ...CREATED.map((suffix) => `${key}-${suffix}`)]);
  const documents = PATHS.flatMap((path) =>
    keys.map((key) => {
      const stored = world.store.peek(must(parseAddress(`sink://${STORE}/${path}/s:${key}`)));
      return idsOf(stored?.document, world.rules) ?? [];
    }),
  );
  const applied = documents.flat();
  const letters = world.cluster.topics.get(`${world.logSettings.topic}.dlq`)?.partitions ?? [];
  const notes = letters
    .flatMap(({ records }) => records)
    .map(({ headers, value }) => ({ ...must(parseNote(headers[DEAD_LETTER_HEADER])), holds: String(value) }))
    .filter(({ topic }) => topic === TOPIC);

  for (const { partition, offset, lines, raises } of orders) {
    const own = notes.filter((note) => note.partition === partition && note.offset === offset);
    const whole = own.filter(({ rank }) => rank === undefined);
    if (raises && whole.length === 0)
      world.violation(`the order at ${partition}:${offset} has no dead letter`);
    world.reached("route out of time", whole.filter(({ code }) => code === TIMED_OUT.code).length);
    for (const { id } of lines) {
      const alone = own.filter(({ rank, holds }) => rank !== undefined && holds.includes(`"${id}"`));
      const lettered = new Set([...whole, ...alone].map((note) => note.id)).size;
      const times = applied.filter((other) => other === id).length;
      world.reached("routed operation failed alone", alone.length);
      if (times + lettered !== 1)
        world.violation(`the route's ${id} was applied ${times} times, and has ${lettered} dead letters`);
    }
  }
  for (const partition of new Set(orders.map((order) => order.partition))) {
    const sent = orders.flatMap((order) =>
      order.partition === partition ? order.lines.map(({ id }) => id) : [],
    );
    for (const ids of documents) {
      const places = ids.map((id) => sent.indexOf(id)).filter((place) => place >= 0);
      if (places.some((place, index) => place < (places[index - 1] ?? -1)))
        world.violation(`a route's operations took effect out of order: ${ids.join()}`);
    }
  }
}
