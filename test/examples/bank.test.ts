import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { MongoClient } from "mongodb";
import { expect, it, onTestFinished } from "vitest";
import { kafkaTopics, searchIndex } from "../actors/stream-rig.js";
import { describeOn, servers } from "../support/servers.js";

const KILLS = 3;

describeOn(["mongodb8", "kafka", "elasticsearch"], "the bank example", () => {
  it(
    "equals a plain sum of its input in all three places, though killed at random",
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
      const input = (await kafka.events("transactions")).map(({ value }) => JSON.parse(value));
      expect(stdout).toContain(`Sent ${input.length} transactions`);
      const expected = {};
      for (const { customer_id: id, amount } of input) {
        const { balance = 0, transactions = 0 } = expected[id] ?? {};
        expected[id] = { balance: balance + amount, transactions: transactions + 1 };
      }
      const each = (accounts, pick) =>
        Object.fromEntries(Object.entries(accounts).map(([id, one]) => [id, pick(one)]));
      const totals = ({ balance, transactions }) => ({ balance, transactions });
      const stored = await client.db(name).collection("accounts").find().toArray();
      expect(Object.fromEntries(stored.map((account) => [account._id, totals(account)]))).toEqual(expected);
      expect(each(await index.documents(), totals)).toEqual(expected);
      expect(await kafka.latest("balances")).toEqual(each(expected, ({ balance }) => ({ balance })));
      expect((await kafka.events("balances")).length).toBeLessThan(input.length / 4);
      expect(await kafka.events("writes.dlq")).toEqual([]);
    },
  );
});
