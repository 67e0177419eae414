// A process that inserts into an embedded Store, and prints each outcome, until one is not a commit.
// Once its input ends, it waits until the Store is ready, and tries that one again.
import { writeSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { openEmbeddedStore } from "../../../src/storage/embedded/embedded-store.js";
import { at, helpersFor, ok } from "../store-fixtures.js";

const [path = "", padBytes] = process.argv.slice(2);
const store = ok(await openEmbeddedStore({ path, metadataField: "__sink" }));
const { commit, insert } = helpersFor(() => store);

async function commits(n: number): Promise<boolean> {
  const outcome = await commit(insert(at("counted", `i:${n}`), { pad: "x".repeat(Number(padBytes)) }));
  writeSync(1, "failure" in outcome ? `${outcome.kind}: ${outcome.failure.message}\n` : `${outcome.kind}\n`);
  return outcome.kind === "committed";
}

let count = 0;
while (await commits(count)) count++;
await process.stdin.toArray();
while (await store.ping()) await delay(50);
await commits(count);
await store.close();
