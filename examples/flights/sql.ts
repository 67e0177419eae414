import { readFile } from "node:fs/promises";
import { startSluice } from "../../scripts/servers/sluice.js";
import { formatTable } from "../../src/cli/output.js";
import { readFlights } from "./flights.js";

const RECORDS_PER_REQUEST = 1000;
const AIRPORTS_SHOWN = 10;

interface Airport {
  readonly origin: string;
  readonly flights: number;
  readonly mean_delay: number;
  readonly worst_delay: number;
}

const fileAt = (name: string): Promise<string> => readFile(new URL(name, import.meta.url), "utf8");
const sluice = await startSluice({
  config: await fileAt("sql.yaml"),
  files: { "flights.sql": await fileAt("flights.sql") },
});

async function call<Body>(path: string, request?: object): Promise<Body> {
  const { status, text, body } = await (request ? sluice.post(path, request) : sluice.get(path));
  if (status !== 200) throw new Error(`${path} answered ${status}: ${text}`);
  return body as Body;
}

try {
  const flights = readFlights();
  for (let first = 0; first < flights.length; first += RECORDS_PER_REQUEST) {
    const records = flights.slice(first, first + RECORDS_PER_REQUEST).map((value) => ({ value }));
    await call("/v1/topics/local/flights", { records });
  }
  await call("/v1/flush", { store: "local", deep: true, timeout_ms: 120_000 });

  const { documents } = await call<{ documents: { document: Airport }[] }>("/v1/scan", {
    path: "sink://local/flights/airports",
    limit: 1000,
  });
  const airports = documents.map(({ document }) => document).sort((a, b) => b.flights - a.flights);
  console.log(`The view airports has ${airports.length} rows, of ${flights.length} flights. The busiest:\n`);
  const columns = ["origin", "flights", "mean_delay", "worst_delay"] as const;
  const rows = airports.slice(0, AIRPORTS_SHOWN).map((airport) => columns.map((column) => airport[column]));
  console.log(formatTable(columns, rows));
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  await sluice.stop();
}
