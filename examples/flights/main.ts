import { readFile, writeFile } from "node:fs/promises";
import { Option, program } from "commander";
import { startShared } from "../../scripts/servers/control.js";
import { servers } from "../../scripts/servers/shared-servers.js";
import { type SluiceProcess, startSluice } from "../../scripts/servers/sluice.js";
import { readFlights } from "./flights.js";

const OPERATIONS_PER_REQUEST = 1000;

const options = program
  .name("npm run flights --")
  .description("Folds 20,000 flights into one document per airport")
  .option("--mongodb [uri]", "store in MongoDB, not in the embedded Store; with no URI, start one")
  .option("--database <name>", "the database of the collection `airports`", "sluice_flights")
  .addOption(new Option("--engine <name>", "the Lua engine").choices(["wasm", "fengari"]).default("wasm"))
  .option("--out <file>", "write all the airports to a JSON file")
  .parse()
  .opts<{ mongodb?: string | true; database: string; engine: string; out?: string }>();

const uriOf = (airport: string): string => `sink://flights/${options.database}/airports/s:${airport}`;

async function storage(): Promise<object> {
  if (options.mongodb === undefined) return { driver: "embedded", path: "./data" };
  if (options.mongodb !== true) return { driver: "mongodb", uri: options.mongodb };
  const failed = await startShared(["mongodb8"], { untilExit: true });
  if (failed.length > 0) throw new Error("Give --mongodb the URI of a replica set.");
  return { driver: "mongodb", uri: servers.mongodb8.uri };
}

async function call<T>(sluice: SluiceProcess, path: string, request?: object): Promise<T> {
  const { status, text, body } = await (request ? sluice.post(path, request) : sluice.get(path));
  if (status !== 200) throw new Error(`${path} answered ${status}: ${text}`);
  return body as T;
}

/** One request at a time, so that each airport sees its flights in the file's order. */
async function write(sluice: SluiceProcess, operations: readonly object[]): Promise<void> {
  for (let first = 0; first < operations.length; first += OPERATIONS_PER_REQUEST) {
    const { results } = await call<{ results: { status: string }[] }>(sluice, "/v1/write", {
      completion_mode: "WAIT_UNTIL_APPLIED",
      operations: operations.slice(first, first + OPERATIONS_PER_REQUEST),
    });
    const failed = results.find(({ status }) => status !== "APPLIED");
    if (failed) throw new Error(`An operation failed: ${JSON.stringify(failed)}`);
  }
}

async function fold(sluice: SluiceProcess): Promise<void> {
  const flights = readFlights();
  const codes = [...new Set(flights.flatMap(({ origin, destination }) => [origin, destination]))];
  const merge = (airport: string, document: object) => ({
    uri: uriOf(airport),
    action: "merge",
    program: "airport",
    document,
  });
  await write(sluice, [
    // So that a second run on the same MongoDB does not count every flight twice.
    ...codes.map((code) => ({ uri: uriOf(code), action: "delete" })),
    ...flights.flatMap((flight) => [
      merge(flight.origin, { side: "departure", ...flight }),
      merge(flight.destination, { side: "arrival", ...flight }),
    ]),
  ]);
  console.log(`Folded ${flights.length} flights into ${codes.length} airports.`);
  await showActors(sluice);

  const { results } = await call<{ results: { document: object }[] }>(sluice, "/v1/read", {
    uris: codes.map(uriOf),
  });
  const airports = Object.fromEntries(codes.map((code, index) => [code, results[index]?.document]));
  console.log(`\n${uriOf("SFO")}\n${JSON.stringify(airports.SFO, null, 2)}`);
  if (options.out) await writeFile(options.out, JSON.stringify(airports, null, 2));
}

async function showActors(sluice: SluiceProcess): Promise<void> {
  type Counts = { operations: number; commits: number };
  const { counters } = await call<{ counters: Counts }>(sluice, "/v1/actors/stores/flights");
  const { operations, commits } = counters;
  console.log(
    `${operations} operations took ${commits} commits: ${(operations / commits).toFixed(1)} a commit.`,
  );

  const { actors } = await call<{ actors: (Counts & { uri: string })[] }>(
    sluice,
    "/v1/actors?kind=address&limit=5",
  );
  console.log("\nThe busiest actors:");
  for (const actor of actors)
    console.log(`  ${actor.uri}  ${actor.operations} operations, ${actor.commits} commits`);
}

let sluice: SluiceProcess | undefined;
try {
  sluice = await startSluice({
    config: {
      programs: ".",
      lua: { engine: options.engine },
      stores: { flights: { storage: await storage() } },
    },
    files: { "airport.lua": await readFile(new URL("airport.lua", import.meta.url), "utf8") },
  });
  await fold(sluice);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  await sluice?.stop();
}
