// Makes docs/console.png: the console's pipeline while a real Sluice folds the flights example from a topic.
import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { program } from "commander";
import { readFlights } from "../examples/flights/flights.js";
import { launchChromium } from "./servers/chromium.js";
import { type SluiceProcess, startSluice } from "./servers/sluice.js";

const fileAt = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

const LEGS = `return function(record, out)
  local flight = record.value
  for _, side in ipairs{ "departure", "arrival" } do
    flight.side = side
    local code = side == "departure" and flight.origin or flight.destination
    out.send{ uri = sluice.uri("sink://local/airports", code), program = "airport", document = flight }
  end
  if flight.delay < 120 then return end
  out.send{ uri = sluice.uri("sink://local/delays", flight.origin), program = "delay", document = flight }
end`;

const DELAY = `return function(delays, flight, ctx)
  ctx.emit("alerts", { key = flight.origin, value = flight })
  ctx.expire(ctx.time + 60000)
  return { minutes = (delays and delays.minutes or 0) + flight.delay }
end`;

const options = program
  .name("npm run screenshot --")
  .option("--out <file>", "where the picture goes", fileAt("docs/console.png"))
  .option("--seconds <number>", "how long the charts fill first", Number, 62)
  .option("--batch <number>", "how many flights a request holds, on average", Number, 150)
  .option("--dark", "in the dark scheme")
  .parse()
  .opts<{ out: string; seconds: number; batch: number; dark?: true }>();

/** Replays the flights, in batches that swell and shrink, until the signal. */
async function fly(sluice: SluiceProcess, signal: AbortSignal): Promise<void> {
  const flights = readFlights();
  for (let next = 0; !signal.aborted;) {
    const size = Math.round(options.batch * (1 + 0.6 * Math.sin(performance.now() / 5000)));
    const records = flights.slice(next, next + size).map((value) => ({ key: value.origin, value }));
    next = next + size < flights.length ? next + size : 0;
    const written = sluice.post("/v1/topics/local/flights", { records });
    const [{ status, text }] = await Promise.all([written, delay(150)]);
    if (status !== 200) throw new Error(`A write answered ${status}: ${text}`);
  }
}

const sluice = await startSluice({
  config: {
    programs: "./programs",
    stores: { local: { storage: { driver: "embedded" }, log: { driver: "embedded" } } },
    sources: { flights: { topic: "flights", store: "local", route: "legs" } },
    feeds: { traffic: { from: "sink://local/airports", topic: "traffic", delay: "1s" } },
    outputs: { alerts: { topic: "late-flights" } },
  },
  files: {
    "programs/airport.lua": readFileSync(fileAt("examples/flights/airport.lua"), "utf8"),
    "programs/legs.lua": LEGS,
    "programs/delay.lua": DELAY,
  },
});
try {
  await using browser = await launchChromium();
  const page = await browser.newPage({
    viewport: { width: 1280, height: 660 },
    colorScheme: options.dark ? "dark" : "light",
  });
  page.setDefaultTimeout(120_000);
  await page.goto(`${sluice.url}/#view=pipeline`);
  const landed = new AbortController();
  const photograph = async (): Promise<void> => {
    await delay(options.seconds * 1000);
    await page.screenshot({ path: options.out });
  };
  await Promise.all([fly(sluice, landed.signal), photograph().finally(() => landed.abort())]);
  console.log(`Wrote ${options.out}`);
} finally {
  await sluice.stop();
}
