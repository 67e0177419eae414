import type { Merger } from "../../lua/merger.js";
import type { Log, LogRecord } from "../../mailboxes/log.js";
import type { Environment } from "../../model/environment.js";
import { Failure, invalid } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { LogRecordReader } from "../../model/records/log-record.js";
import type { Operation, Result } from "../../model/operation.js";
import { quote } from "../../model/quote.js";
import type { Receipt } from "../../model/records/receipt.js";
import type { TopicPoint } from "../../model/topic-point.js";
import type { RequestContext } from "../../model/wire/request-context.js";
import { Acceptor } from "../acceptance/acceptor.js";
import { flush, type FlushOutcome } from "../acceptance/flush.js";
import { LetterFinder } from "../acceptance/letter-finder.js";
import { forwardMarker } from "../topics/forward-marker.js";
import { LogTopics } from "../topics/log-topics.js";
import { receiptStatus, type ReceiptStatus } from "../acceptance/receipt-status.js";
import type { ConsumedTopic, Marker } from "../topics/consumed-topic.js";
import { type DecoderRecipe, Definitions } from "../consumer/definitions.js";
import { firstOffsets } from "../consumer/first-offsets.js";
import type { IngestWindow } from "../consumer/ingest-window.js";
import { LogDecoder } from "../consumer/log-decoder.js";
import type { LogCounters, PartitionReport } from "../consumer/partition-report.js";
import { type ResumeOrder, resumePartition, type Resumption } from "../consumer/resume-partition.js";
import { TopicConsumer } from "../consumer/topic-consumer.js";
import { SourceControl } from "../consumer/source-control.js";
import { type Switch, Switchboard } from "../topics/switchboard.js";
import { shared, TopicView } from "../topics/topic-view.js";
import { DeadLetterReader, type Letter } from "../dead-letters/dead-letter-reader.js";
import { DeadLetterReplayer, type ReplayOutcome } from "../dead-letters/dead-letter-replayer.js";
import { dismiss } from "../dead-letters/dismiss.js";
import type { Selection, Tally } from "../dead-letters/selection.js";
import { LetterCensus } from "../dead-letters/survey.js";
import { LetterRows } from "../topics/letter-rows.js";
import { DeadLetterSender, type OutgoingLetter } from "../topics/dead-letter-sender.js";
import type { LogFollower } from "../feeds/followed-log.js";
import type { Keyed } from "../ports/keyed-request.js";
import type { LogSettings } from "../ports/log-settings.js";
import type { Caller, StorePort } from "../ports/store-port.js";
import { type Chore, chore } from "../supervision/supervised.js";
import { BatchAppender } from "../topics/batch-appender.js";
import type { Network } from "../effects/network.js";
import { StoreEffects } from "../effects/store-effects.js";
import type { Address } from "../../model/address.js";
import { WriterRows } from "../writers/writer-rows.js";
import { Writers } from "../writers/writers.js";

export interface StoreLogOptions {
  readonly store: StorePort;
  /** Whoever opened it closes it, after `stop`. */
  readonly log: Log;
  readonly merger: Pick<Merger, "check">;
  readonly requestContext: RequestContext;
  /** One for the whole process. */
  readonly window: IngestWindow;
  /** Without one, programs can have no effects. */
  readonly network?: Network | undefined;
  readonly settings: LogSettings;
  readonly environment: Environment;
}

/** A topic that other programs fill. */
export type Source = Pick<
  ConsumedTopic,
  "name" | "log" | "topic" | "group" | "afresh" | "fold" | "decoder" | "time"
> & {
  /** Without one, the decoder must be the same in every process, for good. */
  readonly recipe?: DecoderRecipe;
  /** The one path that its records write to, where the configuration tells. */
  readonly path?: string | undefined;
  /** Where a new group begins. */
  readonly start?: TopicPoint | undefined;
};

interface TopicChoice {
  readonly topic?: string | undefined;
  /** Tells apart two sources that read topics of one name. */
  readonly source?: string | undefined;
}

export interface StoreLogReport {
  readonly store: string;
  readonly counters: Readonly<LogCounters>;
  /** Admitted, and not yet acknowledged by the Log. */
  readonly accepting: { readonly operations: number; readonly bytes: number };
  /** Those that this process holds, of the Log and of its sources. */
  readonly partitions: readonly PartitionReport[];
}

/** The logged path of one Store: it builds the parts, and passes each call to the one that does it. No call rejects. */
export class StoreLog {
  readonly name: string;
  readonly topics: LogTopics;
  readonly writers: Writers;
  readonly deadLetters: DeadLetterReader;
  readonly census: LetterCensus;
  readonly effects: StoreEffects | undefined;
  readonly switches: Switchboard;
  readonly sources: SourceControl[] = [];
  readonly #options: StoreLogOptions;
  readonly #counters: LogCounters = {
    accepted: 0,
    applied: 0,
    deadLetters: 0,
    replayed: 0,
    markers: 0,
    misplaced: 0,
  };
  readonly #acceptor: Acceptor;
  readonly #sender: DeadLetterSender;
  readonly #finder: LetterFinder;
  readonly #replayer: DeadLetterReplayer;
  readonly #own: TopicConsumer;
  /** The Log's own first, then the sources'. */
  readonly #consumers: TopicConsumer[] = [];
  readonly #followers: LogFollower[] = [];
  readonly #refresher: Chore;

  constructor(options: StoreLogOptions) {
    const { store, log, merger, settings, environment } = options;
    const { clock } = environment;
    const counters = this.#counters;
    const topics = new LogTopics(log, settings, environment);
    const acceptor = new Acceptor({ store, topics, merger, settings, counters, clock });
    this.name = store.name;
    this.topics = topics;
    this.#options = options;
    this.#acceptor = acceptor;
    this.switches = new Switchboard(store.name, store.store.rows, environment);
    this.#refresher = chore({ kind: "topic", fields: { topic: settings.topic }, environment }, (signal) =>
      topics.keepFresh(signal),
    );
    const letterRows = new LetterRows(store.store.rows, topics, clock, store.markRetentionMs);
    this.#sender = new DeadLetterSender(topics, letterRows, environment);
    this.#finder = new LetterFinder(topics);
    this.#own = this.#addConsumer(this.#ownTopic());
    this.deadLetters = new DeadLetterReader(this.name, topics, letterRows);
    this.census = new LetterCensus(this.deadLetters, environment);
    this.#replayer = new DeadLetterReplayer({
      topics,
      acceptor,
      reader: this.deadLetters,
      rows: letterRows,
      consumed: (origin, name) =>
        this.#consumers
          .map(({ context }) => context.consumed)
          .find((consumed) => consumed.origin === origin && (origin === "log" || consumed.name === name)),
      feed: (name) => this.#followers.find((follower) => follower.name === name)?.replay,
    });
    const rows = new WriterRows(store.store.rows, clock, settings.writerIdleMs);
    const appender = new BatchAppender(topics, topics.writes, environment);
    this.writers = new Writers(store, { rows, topics, acceptor, appender, counters, environment });
    this.effects = options.network && store.exactlyOnce ? this.#join(options.network, appender) : undefined;
  }

  /** Why the Log cannot be reached, or why this process is out of a group that it has joined. */
  get failure(): Failure | undefined {
    return this.topics.failure ?? this.#consumers.find((consumer) => consumer.failure)?.failure;
  }

  /** The same, leaving the sources out. */
  get ownFailure(): Failure | undefined {
    return this.topics.failure ?? this.#own.failure;
  }

  /** Call it before `consume`, and in every role: a replay needs the source's decoder too. */
  addSource(source: Source): void {
    const { name, log, topic, group, afresh, fold, decoder, time } = source;
    const { store, network } = this.#options;
    const passMarker = (marker: Marker): Promise<Failure | undefined> => forwardMarker(this.topics, marker);
    const definitions = this.#definitionsOf(source);
    const consumed = {
      origin: "source",
      name,
      log,
      topic,
      group,
      afresh,
      fold,
      decoder,
      time,
      passMarker,
    } as const;
    const { start = "earliest" } = source;
    const first =
      start === "earliest" ? undefined : shared(() => firstOffsets(store.store.rows, source, start));
    const own = this.switches.add("source", name);
    const consumer = this.#addConsumer({ ...consumed, firstOffsets: first }, definitions, own);
    this.sources.push(new SourceControl(consumer, own, source.path));
    const { view } = consumer.context;
    const timing = time ?? { latenessMs: 0, idleMs: undefined, keyed: false };
    network?.sources.push({ ...timing, name, store: this.name, rows: store.store.rows, view });
  }

  redefineSource(source: Pick<Source, "name" | "decoder" | "recipe" | "path">): void {
    const control = this.sources.find(({ name }) => name === source.name);
    invariant(control, "only a source that was added is redefined");
    control.path = source.path;
    control.consumer.redefine(source.decoder, this.#definitionsOf(source));
  }

  /** Call it before `consume`, and in every role. */
  addFollower(follower: LogFollower): void {
    this.#followers.push(follower);
  }

  /** Creates the missing topics. After a failure it keeps trying by itself. */
  async open(): Promise<Failure | undefined> {
    const topics = await this.topics.refresh();
    this.#refresher.start();
    this.switches.start();
    this.effects?.start();
    return topics instanceof Failure ? topics : undefined;
  }

  /** Joins the groups of the Log and its sources. */
  consume(): void {
    for (const consumer of this.#consumers) consumer.start();
  }

  /** Finishes what was admitted, commits and leaves the groups. Stop the store-batch actor after it. */
  async stop(): Promise<void> {
    void this.#refresher.stop();
    this.switches.stop();
    this.census.stop();
    await Promise.all([
      this.#acceptor.finishAdmitted(),
      this.effects?.stop(),
      ...this.#consumers.map((consumer) => consumer.stop()),
    ]);
  }

  /** Why these operations cannot be admitted now. Ask in the same turn as `accept`. */
  refusal(operations: readonly Operation[]): Failure | undefined {
    return this.#acceptor.refusal(operations);
  }

  accept(operations: readonly Operation[], keyed?: Keyed): Promise<Result[]> {
    return this.#acceptor.accept(operations, keyed);
  }

  receipt(receipt: Receipt, caller: Caller): Promise<ReceiptStatus | Failure> {
    return receiptStatus(this.#own.context, this.topics, this.#finder, receipt, caller);
  }

  flush(timeoutMs: number, caller: Caller): Promise<FlushOutcome | Failure> {
    return flush(this.topics, this.#own.context.view, this.#options.environment.clock, timeoutMs, caller);
  }

  /** For feeds. One try: for each letter, nothing once the Log has acknowledged it, or else the temporary failure. */
  async sendDeadLetters(letters: readonly OutgoingLetter[]): Promise<(Failure | undefined)[]> {
    const outcomes = await this.#sender.send(letters);
    this.#counters.deadLetters += outcomes.filter((failure) => !failure).length;
    return outcomes;
  }

  original(letter: Letter): Promise<LogRecord | Failure> {
    return this.#replayer.original(letter);
  }

  async replay(selection: Selection, caller: Caller): Promise<ReplayOutcome> {
    const outcome = await this.#replayer.replay(selection, caller);
    this.#counters.replayed += outcome.replayed - outcome.alreadyResolved;
    return outcome;
  }

  dismiss(selection: Selection, caller: Caller): Promise<Tally> {
    return dismiss(this.deadLetters, this.#sender.rows, selection, caller);
  }

  /** With neither a topic nor a source, the partition is the Log's own. */
  async resume(order: ResumeOrder & TopicChoice): Promise<Resumption | Failure> {
    const { source, topic = source === undefined ? this.topics.writes : undefined } = order;
    const consumer = consumerNamed(this.#consumers, this.name, { topic, source });
    return consumer instanceof Failure ? consumer : resumePartition(consumer, order);
  }

  /** Every partition of the Log and its sources, wherever it is held. */
  async inspect(): Promise<PartitionReport[]> {
    return (await Promise.all(this.#consumers.map((consumer) => consumer.inspect()))).flat();
  }

  /** The same, leaving the sources out. */
  inspectOwn(): Promise<PartitionReport[]> {
    return this.#own.inspect();
  }

  report(): StoreLogReport {
    return {
      store: this.name,
      counters: { ...this.#counters },
      accepting: this.#acceptor.waiting,
      partitions: this.#consumers.flatMap((consumer) => consumer.report()),
    };
  }

  #definitionsOf({ recipe, decoder }: Pick<Source, "decoder" | "recipe">): Definitions | undefined {
    const { store } = this.#options;
    return recipe && store.exactlyOnce ? new Definitions(store.store.rows, recipe, decoder) : undefined;
  }

  #join(network: Network, appender: BatchAppender): StoreEffects {
    const { store, log, settings, environment } = this.#options;
    const { topics } = this;
    const { partitions: configuredPartitions, relayGraceMs: graceMs } = settings;
    const logView = this.#own.context.view;
    const effects = new StoreEffects({
      store,
      topics,
      logView,
      network,
      configuredPartitions,
      graceMs,
      environment,
    });
    const receiver = {
      rules: store.rules,
      check: (address: Address) => store.store.check(address),
      get maxRecordBytes() {
        return Math.min(settings.maxRecordBytes, topics.known?.writes.maxRecordBytes ?? Infinity);
      },
    };
    const partitions = async (): Promise<number | Failure> => {
      const open = await topics.open();
      return open instanceof Failure ? topics.outage(open) : open.writes.partitions;
    };
    network.add({ effects, receiver, log, destination: { appender, partitions } });
    store.sendThrough(effects);
    return effects;
  }

  #ownTopic(): ConsumedTopic {
    const { log, settings, requestContext, network, environment } = this.#options;
    const { topic, group, fold } = settings;
    const reader = new LogRecordReader(this.name, requestContext);
    const decoder = new LogDecoder(reader, network?.rules.limits.maxMessageHops ?? Infinity, () => {
      if (this.#counters.misplaced++ > 0) return;
      environment.logger.warn(
        { store: this.name, topic },
        "A producer does not partition by murmur2 of the canonical URI, so its records have no order with Sluice's",
      );
    });
    return {
      origin: "log",
      name: this.name,
      log,
      topic,
      group,
      fold,
      decoder,
      assigned: (partition, signal) => {
        for (const follower of this.#followers) follower.assigned(partition, signal);
        this.effects?.assigned(partition, signal);
      },
      passMarker: (marker) => {
        for (const follower of this.#followers) follower.marker(marker);
        return Promise.resolve(undefined);
      },
    };
  }

  #addConsumer(consumed: ConsumedTopic, definitions?: Definitions, own?: Switch): TopicConsumer {
    const { store, window, settings, environment } = this.#options;
    const view = new TopicView(consumed.log, consumed.topic, consumed.group);
    const consumer = new TopicConsumer({
      consumed,
      definitions,
      switch: own,
      groupsOnTopic: () =>
        this.#consumers
          .map(({ context }) => context.consumed)
          .flatMap(({ topic, group }) => (topic === consumed.topic ? group : [])),
      view,
      store,
      window,
      settings,
      environment,
      deadLetters: this.#sender,
      counters: this.#counters,
    });
    this.#consumers.push(consumer);
    return consumer;
  }
}

/** The one consumer of that topic, or of that source. */
function consumerNamed(
  consumers: readonly TopicConsumer[],
  store: string,
  { topic, source }: TopicChoice,
): TopicConsumer | Failure {
  const isNamed = (consumed: ConsumedTopic): boolean =>
    (topic === undefined || consumed.topic === topic) &&
    (source === undefined || (consumed.origin === "source" && consumed.name === source));
  const [consumer, another] = consumers.filter(({ context }) => isNamed(context.consumed));
  if (consumer && !another) return consumer;
  const all = consumers
    .map(({ context: { consumed } }) => `${consumed.topic} (${consumed.origin} ${consumed.name})`)
    .join(", ");
  const asked = quote(source ?? topic ?? "");
  return consumer
    ? invalid(`Several sources read ${asked}. Name one: ${all}.`)
    : new Failure("NOT_FOUND", `The Store ${store} does not read ${asked}. It reads ${all}.`);
}
