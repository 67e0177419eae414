// Makes docs/console.png: the console while a real Sluice folds the flights example through its Log.
import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { program } from "commander";
import { readFlights } from "../examples/flights/flights.js";
import { launchChromium } from "./servers/chromium.js";
import { type SluiceProcess, startSluice } from "./servers/sluice.js";

const fileAt = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));
const uriOf = (airport: string): string => `sink://local/flights/airports/s:${airport}`;

const options = program
  .name("npm run screenshot --")
  .option("--out <file>", "where the picture goes", fileAt("docs/console.png"))
  .option("--seconds <number>", "how long the charts fill first", Number, 62)
  .option("--dark", "in the dark scheme")
  .parse()
  .opts<{ out: string; seconds: number; dark?: true }>();

/** Replays the flights, in batches that swell and shrink, until the signal. */
async function fly(sluice: SluiceProcess, signal: AbortSignal): Promise<void> {
  const flights = readFlights();
  for (let next = 0; !signal.aborted;) {
    const size = Math.round(300 + 180 * Math.sin(performance.now() / 5000));
    const operations = flights.slice(next, next + size).flatMap((flight) =>
      Object.entries({ departure: flight.origin, arrival: flight.destination }).map(([side, airport]) => ({
        uri: uriOf(airport),
        action: "merge",
        program: "airport",
        document: { ...flight, side },
      })),
    );
    next = next + size < flights.length ? next + size : 0;
    const written = sluice.post("/v1/write", { completion_mode: "RETURN_AFTER_ACCEPTED", operations });
    const [{ status, text }] = await Promise.all([written, delay(150)]);
    if (status !== 200) throw new Error(`A write answered ${status}: ${text}`);
  }
}

const sluice = await startSluice({
  config: {
    programs: "./programs",
    stores: { local: { storage: { driver: "embedded" }, log: { driver: "embedded" } } },
  },
  files: { "programs/airport.lua": readFileSync(fileAt("examples/flights/airport.lua"), "utf8") },
});
try {
  await using browser = await launchChromium();
  const page = await browser.newPage({
    viewport: { width: 1280, height: 920 },
    colorScheme: options.dark ? "dark" : "light",
  });
  page.setDefaultTimeout(120_000);
  await page.goto(`${sluice.url}/#uri=${encodeURIComponent(uriOf("ORD"))}`);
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
