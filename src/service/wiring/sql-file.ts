// From a SQL file to the sources, feeds and outputs of a configuration. Nothing here reaches a server.

import type { z } from "zod";
import { FORMATS } from "../../actors/sources/formats/catalog.js";
import { ConfigError } from "../../config/config-error.js";
import { feedsSection } from "../../config/feeds-section.js";
import { outputsSection } from "../../config/outputs-section.js";
import type { Config } from "../../config/schema.js";
import { type SourceConfig, sourcesSection } from "../../config/sources-section.js";
import type { SqlConfig } from "../../config/sql-section.js";
import { streamFaults } from "../../config/stream-rules.js";
import type { Merger } from "../../lua/merger.js";
import { checkSql } from "../../sql/check/check.js";
import type { Sink, Source, SourceColumn, Statement } from "../../sql/check/statements.js";
import { describeFault, SqlFault } from "../../sql/fault.js";
import { generate, type Generated, type GeneratedSource } from "../../sql/generate/generate.js";
import { type Placement, planSql } from "../../sql/plan.js";

/** The catalog holds it in one row. */
const MAX_FILE_BYTES = 512 * 1024;
const DOUBLE_DIGITS = 15;
const MAX_FAULTS_SHOWN = 20;
/** Search's longest id, and on other Stores what fits an address however it is escaped. */
const MAX_KEY_BYTES = { search: 512, other: 4096 };

type Streams = Pick<Config, "sources" | "feeds" | "outputs">;

/** A checked file, with the settings that it runs under. */
export class SqlFile {
  readonly config: Config;
  readonly settings: SqlConfig;
  readonly statements: readonly Statement[];
  readonly #text: string;
  readonly #name: string;

  /** Throws one error that shows each statement's first fault. */
  constructor(config: Config, settings: SqlConfig) {
    this.config = config;
    this.settings = settings;
    this.#name = settings.file.replace(/^\.\//, "");
    this.#text = config.files.read(settings.file, "sql.file").replace(/^\uFEFF/, "");
    if (Buffer.byteLength(this.#text) > MAX_FILE_BYTES)
      throw new ConfigError(`${this.#name} is over the limit of ${MAX_FILE_BYTES} bytes for a SQL file.`);
    if (this.#text.startsWith("\uFFFD\uFFFD"))
      throw new ConfigError(`${this.#name} is not UTF-8. Save it as that.`);
    const checked = checkSql(this.#text, Object.keys(settings.brokers));
    if (checked.kind === "invalid") throw this.refuse(checked.faults);
    this.statements = checked.statements;
  }

  refuse(faults: readonly SqlFault[]): ConfigError {
    const shown = faults
      .slice(0, MAX_FAULTS_SHOWN)
      .map((fault) => describeFault(fault, this.#name, this.#text));
    return new ConfigError(shown.join("\n"));
  }

  get placement(): Omit<Placement, "idOf" | "edition"> {
    const { into, max_group_bytes: maxGroupBytes } = this.settings;
    const driver = this.config.stores[into.store]?.storage?.driver ?? "embedded";
    const isSearch = driver !== "mongodb" && driver !== "embedded";
    return { into: into.text, maxGroupBytes, maxKeyBytes: MAX_KEY_BYTES[isSearch ? "search" : "other"] };
  }

  /** As in a Store that has no statement yet. */
  generate(): Generated[] {
    const { statements } = this;
    const idOf = (name: string): number => statements.findIndex((statement) => statement.name === name) + 1;
    return generate(planSql(statements, { ...this.placement, idOf, edition: statements.length }));
  }

  /** Compiles every program, and holds the streams to the rules of the configuration. */
  prepare(lua: Merger): { config: Config; generated: Generated[] } {
    const generated = this.generate();
    for (const { planned, programs } of generated) {
      const failure = programs.map((program) => lua.check(program)).find(Boolean);
      if (failure)
        throw this.#fault(
          planned.statement,
          `is too large to run. Split it over several views. ${failure.message}`,
        );
    }
    const config = this.withStreams(generated, generated, (name) => name);
    for (const { path, message } of streamFaults(config)) {
      const [, name = "", key] = path;
      const statement = this.statements.find((one) => one.name === (name.split(".")[1] ?? name));
      if (statement) throw this.#fault(statement, `cannot run: its ${key} ${message}.`);
    }
    return { config, generated };
  }

  /** The configuration with the streams of `running`, and the outputs of `emitting`. `tokenOf` names a statement's groups. */
  withStreams(
    running: readonly Generated[],
    emitting: readonly Generated[],
    tokenOf: (name: string) => string,
  ): Config {
    const { config } = this;
    const streams: Streams = {
      sources: { ...config.sources },
      feeds: { ...config.feeds },
      outputs: { ...config.outputs },
    };
    const add = <Key extends keyof Streams>(
      key: Key,
      name: string,
      statement: Statement,
      stream: Streams[Key][string],
    ): void => {
      if (Object.hasOwn(config[key], name))
        throw this.#fault(statement, `has the name of ${key}.${name} in the configuration.`);
      Object.assign(streams[key], { [name]: stream });
    };
    for (const {
      planned: { statement },
      sources,
      feed,
    } of running) {
      for (const source of sources)
        add("sources", source.name, statement, this.#source(source, tokenOf(statement.name)));
      if (feed && statement.kind === "sink")
        add("feeds", statement.name, statement, this.#feed(statement, feed));
    }
    for (const {
      planned: { statement },
      feed,
    } of emitting) {
      if (!feed && statement.kind === "sink")
        add("outputs", statement.name, statement, {
          ...this.#parse(outputsSection.valueType, topicKeysOf(statement), statement),
          ...this.#connection(statement),
        });
    }
    return { ...config, ...streams };
  }

  #source({ name, of, route }: GeneratedSource, token: string): SourceConfig {
    const { proto, registry, into } = this.settings;
    const formats = (["value", "key", "header"] as const).flatMap((part) => {
      const { format, message } = of.encodings[part] ?? {};
      const schema = of.settings.schemas[part] ?? (format === "protobuf" ? proto : undefined);
      const prefix = part === "value" ? "" : `${part}_`;
      return Object.entries({ format, message, schema }).map(
        ([key, value]) => [prefix + key, value] as const,
      );
    });
    const given: Record<string, unknown> = Object.fromEntries(formats);
    const asksRegistry = [of.encodings.value, of.encodings.key].some(
      (encoding, index) =>
        encoding &&
        FORMATS[encoding.format].takes.includes("registry") &&
        !given[index === 0 ? "schema" : "key_schema"],
    );
    const source = {
      ...given,
      topic: of.topic,
      group: `sluice-sql-${name}-${token}`,
      afresh: true,
      store: into.store,
      route,
      keyed: of.key.length > 0,
      ...((of.encodings.value?.format ?? "json") === "json" &&
        of.columns.some(outgrowsDouble) && { decimals: "exact" }),
      ...(FORMATS[of.encodings.value?.format ?? "json"].takes.includes("types") && { timestamps: "exact" }),
      ...(asksRegistry && registry && { registry: registry.url }),
    };
    const parsed = this.#parse(sourcesSection.valueType, source, of);
    return { ...parsed, ...(parsed.registry && { registry }), ...this.#connection(of) };
  }

  #feed(sink: Sink, { from, where, select }: NonNullable<Generated["feed"]>) {
    const { delayMs, maxOutstanding } = sink.settings;
    const feed = {
      ...topicKeysOf(sink),
      from,
      where: where?.lua,
      select: Object.fromEntries([...select].map(([name, { lua }]) => [name, lua])),
      watch: sink.watch && [...new Set(sink.watch)],
      inject: sink.inject,
      null_key: sink.keyEncoding === "json" ? "null" : sink.keyEncoding === "string" ? "[null]" : "",
      flush: true,
      delay: delayMs === undefined ? undefined : `${delayMs}ms`,
      max_outstanding: maxOutstanding,
    };
    return { ...this.#parse(feedsSection.valueType, feed, sink), ...this.#connection(sink) };
  }

  #connection({ settings: { broker } }: Source | Sink) {
    const { brokers } = this.settings;
    return broker !== undefined && Object.hasOwn(brokers, broker) ? brokers[broker] : undefined;
  }

  #parse<Stream>(schema: z.ZodType<Stream>, given: unknown, statement: Statement): Stream {
    const { data, error } = schema.safeParse(given);
    if (!error) return data;
    const [issue] = error.issues;
    const advice =
      " A schema is the option valueschema or keyschema, or sql.proto or sql.registry in the configuration.";
    const isOfSchema = issue?.message.includes("schema") === true;
    throw this.#fault(
      statement,
      `cannot run: its ${issue?.path.join(".")} ${issue?.message}.${isOfSchema ? advice : ""}`,
    );
  }

  #fault({ name }: Statement, message: string): ConfigError {
    const at = this.statements.find((statement) => statement.name === name)?.at;
    return at
      ? this.refuse([new SqlFault(at, `${name} ${message}`)])
      : new ConfigError(`The stored statement ${name} ${message}`);
  }
}

function outgrowsDouble({ type, limit = 0 }: SourceColumn): boolean {
  return type.kind === "decimal" && limit > DOUBLE_DIGITS;
}

function topicKeysOf({ topic, keyEncoding, valueEncoding, settings }: Sink) {
  return { topic, key_encoding: keyEncoding, value_encoding: valueEncoding, partitions: settings.partitions };
}
