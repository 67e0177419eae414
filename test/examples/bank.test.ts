import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { MongoClient } from "mongodb";
import { expect, it, onTestFinished } from "vitest";
import { CUSTOMERS, OPENING_BALANCE } from "../../examples/bank/teller.js";
import { kafkaTopics, searchIndex } from "../actors/stream-rig.js";
import { describeOn, servers } from "../support/servers.js";

const KILLS = 3;

describeOn(["mongodb8", "kafka", "elasticsearch"], "the bank example", () => {
  it(
    "equals a plain reduction of its input in all three places, though killed at random",
    { timeout: 400_000 },
    async () => {
      const index = searchIndex("elasticsearch");
      const { name } = index;
      const kafka = await kafkaTopics(undefined, name);
      const client = new MongoClient(servers.mongodb8.uri);
      onTestFinished(async () => {
        await Promise.all([name, `${name}-sluice`].map((database) => client.db(database).dropDatabase()));
        await client.close();
      });

      const command = ["--import", "tsx", "examples/bank/main.ts", "--name", name, "--kills", String(KILLS)];
      const { stdout } = await promisify(execFile)(process.execPath, command);

      expect(stdout.match(/^Killed Sluice/gm)).toHaveLength(KILLS);
      const input = (await kafka.events("transfers")).map(({ value }) => JSON.parse(value));
      expect(stdout).toContain(`Sent ${input.length} transfers`);
      const cents = (amount) => Math.round(Number(String(amount)) * 100);
      const expected = Object.fromEntries(CUSTOMERS.map((id) => [id, cents(OPENING_BALANCE)]));
      for (const { from, to, amount } of input.filter(({ to }) => to in expected)) {
        expected[from] -= cents(amount);
        expected[to] += cents(amount);
      }
      const balances = (entries) =>
        Object.fromEntries(entries.map(([id, { balance }]) => [id, cents(balance)]));
      const stored = await client.db(name).collection("accounts").find().toArray();
      expect(balances(stored.map((account) => [account._id, account]))).toEqual(expected);
      expect(balances(Object.entries(await index.documents()))).toEqual(expected);
      expect(balances(Object.entries(await kafka.latest("balances")))).toEqual(expected);
      expect((await kafka.events("balances")).length).toBeLessThan(input.length / 4);
      expect(await kafka.events("writes.dlq")).toEqual([]);
    },
  );
});
