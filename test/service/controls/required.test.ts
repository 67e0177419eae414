import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../../scripts/servers/ports.js";
import { parsePath } from "../../../src/model/address.js";
import { EMBEDDED, flush, mongoDatabase } from "../../actors/stream-rig.js";
import { add, serve, statuses } from "../../http/harness.js";
import { describeOn } from "../../support/servers.js";
import { TcpProxy } from "../../support/tcp-proxy.js";
import { poll } from "./rig.js";

const DOWN = { status: 200, body: { stores: { local: "ok", far: "storage is unavailable" } } };

test("a search Store that is down stops the start only if it is required", async () => {
  const storage = { driver: "opensearch", endpoints: [`http://127.0.0.1:${await freePort()}`] };
  await expect(serve({ stores: { far: { storage } } })).rejects.toThrow(/Cannot reach the Store "far"/);
  const sluice = await serve({ stores: { local: EMBEDDED, far: { storage, required: false } } });
  await poll(() => sluice.get("/readyz")).toMatchObject(DOWN);
  expect(statuses(await sluice.write([add("a")]))).toEqual(["APPLIED"]);
});

describeOn(["mongodb8"], "a MongoDB that is not required", () => {
  test("may be down at the start, and then gets what was accepted meanwhile", async () => {
    const mongo = mongoDatabase();
    const proxy = await TcpProxy.start(Number(/:(\d+)/.exec(mongo.storage.uri)[1]));
    onTestFinished(() => proxy.close());
    proxy.refuse();
    const uri = `mongodb://127.0.0.1:${proxy.port}/?directConnection=true`;
    const far = { ...EMBEDDED, storage: { ...mongo.storage, uri, timeout: "1s" }, required: false };
    const sluice = await serve({ stores: { local: EMBEDDED, far } });
    await poll(() => sluice.get("/readyz")).toMatchObject(DOWN);
    const operation = { ...add("a"), uri: `sink://far/${mongo.name}/items/s:a` };
    const accepted = await sluice.write([operation, { ...operation, uri: "sink://far/items/s:a" }], {
      completion_mode: "RETURN_AFTER_ACCEPTED",
    });
    expect(statuses(accepted)).toEqual(["ACCEPTED", "FAILED"]);
    expect(await sluice.read(operation.uri)).toMatchObject([{ failure: { retryable: true } }]);

    proxy.accept();
    await flush(sluice, "far");
    expect(await mongo.db.collection("items").findOne()).toMatchObject({ _id: "a", n: 1 });
    await poll(async () => (await sluice.get("/readyz")).body.stores.far).toBe("ok");

    const { store } = sluice.services.stores.get("far").actor;
    expect(await store.removePath(parsePath(`sink://far/${mongo.name}/items`))).toBeUndefined();
    expect(await mongo.db.listCollections({ name: "items" }).toArray()).toEqual([]);
  });
});
