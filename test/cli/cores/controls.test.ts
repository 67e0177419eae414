import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { kafkaTopics, mongoDatabase } from "../../actors/stream-rig.js";
import { ADD } from "../../http/harness.js";
import { describeOn } from "../../support/servers.js";
import { startSluice } from "../../support/sluice-process.js";

const KEYS = ["a", "b", "c", "d"];
const TENFOLD = "return function(c, i) return { n = (c and c.n or 0) + 10 * i.n } end";

describeOn(["mongodb8", "kafka"], "sluice serve --cores 2", () => {
  test("is paused, asked why, moved, reloaded, resumed and rebuilt as one process", async () => {
    const [kafka, mongo] = [await kafkaTopics(), mongoDatabase()];
    await kafka.create("in", 2);
    const path = `sink://main/${mongo.name}/totals`;
    const orders = { ...kafka.reader("in"), uri: `${path}/s:{key}`, action: "merge", program: "add" };
    const sluice = await startSluice({
      args: ["--cores", "2"],
      config: {
        stores: { main: { storage: mongo.storage, log: kafka.storeLog() } },
        programs: "programs",
        sources: { orders },
      },
      files: { "programs/add.lua": ADD },
    });
    onTestFinished(() => sluice.stop());
    const get = async (route) => (await sluice.get(route)).body;
    const control = async (name, body = {}) => (await sluice.post(`/v1/sources/orders/${name}`, body)).body;
    const edit = (text) => writeFileSync(join(sluice.folder, "programs/add.lua"), text);
    const order = (n) =>
      kafka.send(
        "in",
        KEYS.map((key) => [key, { n }]),
      );
    const collection = mongo.db.collection("totals");
    const untilAll = (total) =>
      expect
        .poll(async () => (await collection.find().toArray()).map(({ n }) => n))
        .toEqual(KEYS.map(() => total));
    const holders = async () =>
      (await get("/v1/actors/partitions")).partitions.flatMap((each) => (each.source ? each.process : []));
    const hashes = async () =>
      (await get("/v1/programs")).programs.flatMap(({ name, hash }) => (name === "add" ? hash : []));

    await expect.poll(async () => (await holders()).sort()).toEqual(["part-1", "part-2"]);
    await order(1);
    await untilAll(1);
    await control("pause");
    await expect.poll(() => get("/v1/sources")).toMatchObject({ sources: [{ state: "paused", lag: 0 }] });
    await order(2);
    expect(await get(`/v1/why?about=${path}/s:a`)).toMatchObject({
      status: "held",
      findings: [{ at: "source", advice: "sluice source resume orders" }, { at: "document" }],
    });
    const { partitions } = await control("seek", { to: "latest", confirm: true });
    expect(partitions.map(({ skips }) => skips).reduce((a, b) => a + b)).toBe(KEYS.length);

    const [old] = await hashes();
    edit("!");
    expect((await sluice.post("/v1/reload", {})).body.detail).toMatch(/part-1: .*add\.lua/);
    expect(await hashes()).toEqual([old, old]);
    edit(TENFOLD);
    sluice.signal("SIGHUP");
    await expect.poll(hashes).toEqual([expect.not.stringMatching(old), expect.not.stringMatching(old)]);
    await order(4);
    await control("resume");
    await untilAll(41);

    await control("pause");
    await collection.drop();
    expect(await control("rebuild")).toMatchObject({ offsets: 3 * KEYS.length });
    await untilAll(70);
  });
});
