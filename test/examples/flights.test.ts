import { execFile } from "node:child_process";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { MongoClient } from "mongodb";
import { describe, expect, it, onTestFinished } from "vitest";
import { readFlights } from "../../examples/flights/flights.js";
import { uniqueName } from "../support/names.js";
import { describeOn, servers } from "../support/servers.js";

/** What airport.lua must arrive at, worked out from the whole file at once. */
function plainReduction() {
  const flights = readFlights();
  const codes = new Set(flights.flatMap(({ origin, destination }) => [origin, destination]));
  const summarise = (code) => {
    const departures = flights.filter(({ origin }) => origin === code);
    const arrivals = flights.filter(({ destination }) => destination === code);
    const [worst] = arrivals.toSorted((a, b) => b.delay - a.delay);
    return {
      departures: departures.length,
      arrivals: arrivals.length,
      late_arrivals: arrivals.filter(({ delay }) => delay >= 15).length,
      miles: departures.reduce((total, { distance }) => total + distance, 0),
      latest: departures.slice(-3).map(({ destination }) => destination),
      ...(worst && { worst: { delay: worst.delay, date: worst.date, origin: worst.origin } }),
    };
  };
  return Object.fromEntries([...codes].map((code) => [code, summarise(code)]));
}

const expected = plainReduction();

async function runExample(...args) {
  const command = ["--import", "tsx", "examples/flights/main.ts", ...args];
  return (await promisify(execFile)(process.execPath, command)).stdout;
}

describe("the flights example on the embedded Store", () => {
  it.each(["wasm", "fengari"])("equals a plain reduction of the file on %s", async (engine) => {
    const folder = await mkdtemp(join(tmpdir(), "sluice-flights-"));
    onTestFinished(() => rm(folder, { recursive: true }));
    const out = join(folder, "airports.json");

    const printed = await runExample("--engine", engine, "--out", out);

    expect(JSON.parse(await readFile(out, "utf8"))).toEqual(expected);
    const [, operations, commits] = /(\d+) operations took (\d+) commits/.exec(printed).map(Number);
    expect(operations).toBe(40_000 + Object.keys(expected).length);
    expect(commits).toBeLessThan(operations / 4);
    const traffic = (code) => expected[code].departures + expected[code].arrivals;
    const [busiest] = Object.keys(expected).sort((a, b) => traffic(b) - traffic(a));
    expect(printed).toMatch(new RegExp(`busiest actors:\n.*s:${busiest} `));
  });
});

describeOn(["mongodb8"], "the flights example on MongoDB", () => {
  it("leaves the plain reduction in the collection, whatever an earlier run left", async () => {
    const client = await MongoClient.connect(servers.mongodb8.uri);
    const database = client.db(uniqueName("flights"));
    onTestFinished(async () => {
      await database.dropDatabase();
      await client.close();
    });
    await database.collection("airports").insertOne({ _id: "SFO", ...expected.SFO });

    await runExample("--mongodb", servers.mongodb8.uri, "--database", database.databaseName);

    const stored = await database.collection("airports").find().toArray();
    expect(Object.fromEntries(stored.map(({ _id, __sink, ...airport }) => [_id, airport]))).toEqual(expected);
  });
});
