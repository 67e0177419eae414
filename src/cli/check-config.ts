import type { Config } from "../config/schema.js";
import { sourceWarning, storeOfSource } from "../config/sources-section.js";
import { gatewaySettings, serverSettings } from "../http/settings.js";
import type { LuaRuntime } from "../lua/lua-runtime.js";
import { systemClock } from "../service/system-environment.js";
import { prepareBrokers, prepareStorage } from "../service/wiring/drivers.js";
import { prepareFeed } from "../service/wiring/feeds.js";
import { chosenStores, plannedStores, type Role } from "../service/wiring/plan.js";
import { checkOtherLibraries, loadPrograms, startLua } from "../service/wiring/programs.js";
import { prepareSource } from "../service/wiring/sources.js";
import { SqlFile } from "../service/wiring/sql-file.js";

/** Does all that a start does short of opening anything. With no role, each Store is checked for the roles it suits. */
export async function checkConfig(
  config: Config,
  role: Role | undefined,
  only: readonly string[],
): Promise<{ stores: string[]; programs: string[]; warnings: string[] }> {
  const chosen = chosenStores(config, { role: role ?? "all", stores: only });
  const having = (key: "engines" | "storage"): string[] =>
    chosen.filter(([, store]) => role !== undefined || store[key] !== undefined).map(([name]) => name);
  const forwarded = role === undefined || role === "gateway" ? having("engines") : [];
  const opened = role === "gateway" ? [] : having("storage");

  serverSettings(config);
  if (forwarded.length > 0) gatewaySettings(config, { role: "gateway", stores: forwarded });
  // To a duty, no Stores would mean all of them.
  const planned = opened.length > 0 ? plannedStores(config, { role: role ?? "all", stores: opened }) : [];
  for (const store of planned) {
    prepareStorage(config, store);
    store.log?.prepare(store.name, config.files);
  }
  const stores = chosen.map(([name]) => name);
  if (role === "gateway") return { stores, programs: [], warnings: [] };
  const lua = await startLua(config, systemClock);
  const programs = loadPrograms(config, lua);
  checkOtherLibraries(config, lua, programs.values());
  const warnings: string[] = [];
  for (const [name, source] of Object.entries(config.sources)) {
    if (!stores.includes(storeOfSource(source))) continue;
    await prepareSource(config, name, source, programs, lua);
    const warning = sourceWarning(source);
    if (warning) warnings.push(`sources.${name}: ${warning}`);
  }
  for (const [name, feed] of Object.entries(config.feeds)) {
    if (stores.includes(feed.from.store)) prepareFeed(config, name, feed, lua);
  }
  for (const [name, output] of Object.entries(config.outputs))
    prepareBrokers(config, `outputs.${name}`, output);
  if (config.sql) await checkSqlStreams(new SqlFile(config, config.sql), lua);
  return { stores, programs: [...programs.keys()], warnings };
}

/** Compiles the file's programs, and reads the schemas and certificates that its statements need. */
export async function checkSqlStreams(file: SqlFile, lua: LuaRuntime): Promise<void> {
  const { config, generated } = file.prepare(lua);
  const programs = new Map(
    generated.flatMap((one) => one.programs).map((program) => [program.name, program]),
  );
  for (const { planned, sources, feed } of generated) {
    const { name } = planned.statement;
    for (const [key, source] of Object.entries(config.sources))
      if (sources.some((one) => one.name === key)) await prepareSource(config, key, source, programs, lua);
    if (feed && config.feeds[name]) prepareFeed(config, name, config.feeds[name], lua);
    if (!feed && config.outputs[name]) prepareBrokers(config, `outputs.${name}`, config.outputs[name]);
  }
}
