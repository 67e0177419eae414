import type { Config } from "../../config/schema.js";
import { storeOfSource } from "../../config/sources-section.js";
import { topicOf } from "../../config/stores-section.js";
import { mentionsIn } from "../../lua/mentions.js";
import { SCHEME, type StorePath } from "../../model/address.js";
import type { Program } from "../../model/operation.js";
import type { Generated } from "../../sql/generate/generate.js";
import { statementIdOf } from "../../sql/program-names.js";
import { Blueprint, idOf } from "../blueprint.js";

/** From the configuration and the programs' text. It has the sources and feeds of the Stores that are served. */
export function drawBlueprint(
  config: Config,
  served: readonly string[],
  allPrograms: ReadonlyMap<string, Program>,
  statements: readonly Generated[],
): Blueprint {
  const blueprint = new Blueprint();
  // A statement is drawn as its view, and not as the programs that it became.
  const programs = new Map([...allPrograms].filter(([name]) => statementIdOf(name) === undefined));
  for (const {
    planned: { statement, path },
  } of statements)
    if (path !== undefined) blueprint.addPath(path, statement.kind === "view" ? statement.name : undefined);
  const addTopic = (name: string, store: string, own?: readonly string[]): string => {
    const { log } = config.stores[store] ?? {};
    const brokers = own ?? (log?.driver === "kafka" ? log.brokers : undefined);
    // Two clusters may each have a topic of one name.
    return blueprint.add("topic", name, { id: idOf("topic", `${name}@${brokers?.toSorted()[0] ?? store}`) });
  };

  for (const store of served) {
    const { log } = config.stores[store] ?? {};
    const id = blueprint.add("store", store, { store });
    if (log) blueprint.connect(addTopic(topicOf(store, log), store), id);
  }
  for (const [name, source] of Object.entries(config.sources)) {
    const store = storeOfSource(source);
    if (!served.includes(store)) continue;
    const program = source.route ?? source.program;
    blueprint.connect(
      addTopic(source.topic, store, source.brokers),
      blueprint.add("source", name, { store }),
      ...(program !== undefined && programs.has(program) ? [blueprint.add("program", program)] : []),
      ...(source.uri ? [blueprint.addPath(source.uri.text.replace(/\/(?:[^/{}]|\{[^{}]*\})*$/, ""))] : []),
    );
  }
  for (const [name, { from, to, topic = "", brokers }] of Object.entries(config.feeds)) {
    if (!served.includes(from.store)) continue;
    blueprint.connect(
      blueprint.addPath(pathText(from)),
      blueprint.add("feed", name, { store: from.store }),
      to ? blueprint.addPath(pathText(to)) : addTopic(topic, from.store, brokers),
    );
  }
  const logged = Object.entries(config.stores).find(([, { log }]) => log)?.[0] ?? "";
  for (const [name, { topic, brokers }] of Object.entries(config.outputs))
    blueprint.connect(blueprint.add("output", name), addTopic(topic, logged, brokers));
  for (const program of programs.values()) addMentions(blueprint, program, programs);
  connectStatements(blueprint, statements);
  return blueprint;
}

/** A sink over a table or a view is a feed, and needs nothing here. One over a stream is an output. */
function connectStatements(blueprint: Blueprint, statements: readonly Generated[]): void {
  const paths = new Map(statements.map(({ planned }) => [planned.statement.name, planned.path]));
  for (const { planned, sources } of statements) {
    const { statement, path, statePath, branches } = planned;
    const id = path === undefined ? idOf("output", statement.name) : blueprint.addPath(path);
    const way = (input: string): string[] => {
      const isDirect = branches.some(({ select, target }) => select.from === input && target !== "state");
      return statePath === undefined || isDirect ? [id] : [blueprint.addPath(statePath), id];
    };
    for (const { name, of } of sources) blueprint.connect(idOf("source", name), ...way(of.name));
    for (const { select } of branches) {
      const input = paths.get(select.from);
      if (input !== undefined) blueprint.connect(blueprint.addPath(input), ...way(select.from));
    }
  }
}

function addMentions(
  blueprint: Blueprint,
  { name, source }: Program,
  programs: ReadonlyMap<string, Program>,
): void {
  const { sends, outputs } = mentionsIn(source);
  for (const { program, path } of sends) {
    const receivers = [
      ...(program !== undefined && programs.has(program) ? [blueprint.add("program", program)] : []),
      ...(path === undefined ? [] : [blueprint.addPath(path)]),
    ];
    if (receivers.length > 0) blueprint.connect(blueprint.add("program", name), ...receivers);
  }
  for (const id of outputs.map((output) => idOf("output", output)))
    if (blueprint.has(id)) blueprint.connect(blueprint.add("program", name), id);
}

function pathText({ store, path }: StorePath): string {
  return `${SCHEME}${store}/${path}`;
}
