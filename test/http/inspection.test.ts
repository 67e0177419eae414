import { expect, test, vi } from "vitest";
import { ROUTES } from "../../src/http/routes.js";
import { unavailable } from "../../src/model/failure.js";
import { add, EMBEDDED, metric, serve, stall, upsert, uriOf } from "./harness.js";

const addressPath = (key) => `/v1/actors/address?uri=${encodeURIComponent(uriOf(key))}`;
const routeAt = (path) => ROUTES.find((route) => route.path === path);

test("lists the busiest actors first, and asking wakes none", async () => {
  const sluice = await serve({ stores: { local: EMBEDDED, other: EMBEDDED } });
  expect((await sluice.get(addressPath("a"))).body).toMatchObject({
    state: "passive",
    revision: null,
    last_failure: null,
  });
  expect((await sluice.get("/v1/actors?kind=address")).body).toEqual({ actors: [] });

  await sluice.write([add("a"), add("b"), add("b"), add("b"), add("c", "other"), add("c", "other")]);
  const list = async (query) =>
    (await sluice.get(`/v1/actors?${query}`)).body.actors.map(({ uri, store }) => uri ?? store);
  expect(await list("kind=&store=&sort=&limit=")).toEqual([uriOf("b"), uriOf("c", "other"), uriOf("a")]);
  expect(await list("store=local&limit=1")).toEqual([uriOf("b")]);
  expect(await list("kind=store")).toEqual(["local", "other"]);
  for (const query of ["sort=size", "limit=0", "kind=ghost", "stor=local"]) {
    expect((await sluice.get(`/v1/actors?${query}`)).status).toBe(400);
  }
  expect((await sluice.get("/v1/actors?store=nowhere")).status).toBe(404);
});

test("shows a working document only on request, with its digits", async () => {
  const sluice = await serve();
  await sluice.send("PUT", "/v1/documents/local/shop/items/s:a", '{"n":1,"big":9007199254740993}');
  await sluice.write([add("a")], {
    transaction: { source: "job", txid: "9007199254740993", mode: "strict" },
  });
  const plain = (await sluice.get(addressPath("a"))).body;
  expect(plain).not.toHaveProperty("document");
  expect(plain).toMatchObject({ operations: 2, commits: 2, marks: [{ sequence: "9007199254740993" }] });
  expect((await sluice.get(`${addressPath("a")}&document=true`)).text).toContain(
    '"document":{"n":2,"big":9007199254740993}',
  );
});

test("answers while the Store is stalled", async () => {
  const sluice = await serve();
  const commits = stall(sluice);
  const writes = [sluice.write([add("a")])];
  await commits.reached;
  writes.push(sluice.write([add("a"), add("a")]));
  await expect
    .poll(async () => (await sluice.get(addressPath("a"))).body)
    .toMatchObject({ state: "committing", mailbox: 3 });
  expect((await sluice.get("/v1/actors/stores/local")).body).toMatchObject({
    queue: { operations: 3 },
    window: { in_flight: 1 },
  });
  commits.release();
  await Promise.all(writes);
  expect((await sluice.get("/v1/actors/stores/local")).body.batches.operations_per_commit).toBe(1.5);
});

test("readiness follows the Store, and keeps the reason to the log", async () => {
  const sluice = await serve();
  const ping = vi.spyOn(sluice.services.stores.get("local").actor.store, "ping");
  const ready = async () => (await sluice.get("/readyz")).body;
  ping.mockResolvedValue(unavailable("the disk is gone"));
  await expect
    .poll(ready)
    .toEqual({ status: "unready", role: "all", stores: { local: "storage is unavailable" } });
  expect(JSON.stringify(sluice.logged)).toContain("the disk is gone");
  ping.mockRestore();
  await expect.poll(ready).toMatchObject({ status: "ready" });

  const pings = stall(sluice, "ping");
  await expect.poll(async () => (await sluice.get("/readyz")).status).toBe(503);
  expect((await sluice.get("/livez")).status).toBe(200);
  pings.release();
  await expect.poll(ready).toMatchObject({ status: "ready" });
});

test("metrics count what happened, and no caller's text becomes a label", async () => {
  const sluice = await serve();
  await sluice.write([add("a"), add("a"), upsert("a", {}, "invented")]);
  await sluice.get("/invented");
  await sluice.get("/v1/documents/local/invented/s:invented");
  expect((await sluice.get("/metrics")).text).not.toContain("invented");
  const expected = {
    'sluice_write_results_total{store="local",status="APPLIED",code=""}': 2,
    'sluice_write_results_total{store="",status="FAILED",code="INVALID_ARGUMENT"}': 1,
    'sluice_read_results_total{store="local",status="NOT_FOUND",code=""}': 1,
    'sluice_http_request_duration_seconds_count{route="POST /v1/write",status="200"}': 1,
    'sluice_operations_per_commit_sum{store="local"}': 2,
    'sluice_commits_total{store="local"}': 1,
    sluice_lua_executions_total: 2,
  };
  for (const [series, value] of Object.entries(expected))
    expect([series, await metric(sluice, series)]).toEqual([series, value]);
});

test("/openapi.json has every route, and real answers fit their schemas", async () => {
  const sluice = await serve();
  const { paths } = (await sluice.get("/openapi.json")).body;
  expect(Object.values(paths).flatMap(Object.keys)).toHaveLength(ROUTES.length);
  expect(paths["/v1/write"].post.requestBody.content["application/json"].schema.required).toEqual([
    "completion_mode",
    "operations",
  ]);
  expect(paths["/v1/documents/{store}/{path}"].get.parameters.map(({ name }) => name)).toEqual([
    "store",
    "path",
  ]);

  const answers = {
    "/v1/write": await sluice.write([{ ...add("a"), return_document: true }, add("a", "nowhere")]),
    "/v1/read": await sluice.post("/v1/read", { uris: [uriOf("a"), uriOf("b"), "nonsense"] }),
    "/v1/actors": await sluice.get("/v1/actors"),
    "/v1/actors/address": await sluice.get(`${addressPath("a")}&document=true`),
    "/v1/actors/stores/:store": await sluice.get("/v1/actors/stores/local"),
    "/readyz": await sluice.get("/readyz"),
  };
  for (const [path, { body }] of Object.entries(answers))
    expect(routeAt(path).answer.parse(body)).toEqual(body);
});
