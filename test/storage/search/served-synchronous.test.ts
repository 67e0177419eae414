import { beforeAll, expect, test } from "vitest";
import { startSluice } from "../../support/sluice-process.js";
import { isBulk, rejectItem } from "./http-proxy.js";
import { describeOnBoth } from "./search-fixtures.js";
import { add, clientOf, remove, serve, statuses, upsert, uri } from "./served.js";

describeOnBoth("synchronous writes through the server", (cluster) => {
  const { served, write, applied, visible, read, get } = serve(cluster, (storage) => ({
    limits: { request_timeout: "60s" },
    stores: { search: { storage: { ...storage, api_key: "aWQ6a2V5" } } },
  }));
  let index: string;
  beforeAll(
    async () =>
      void (index = await cluster.createIndex({ mappings: { properties: { n: { type: "long" } } } })),
  );

  /** Runs in place of the next bulk that names the id. */
  const onceAt = (id: string, act: NonNullable<typeof served.proxy.intercept>) => {
    served.proxy.intercept = (request, forward) => {
      if (!isBulk(request) || !request.body.includes(`"_id":"${id}"`)) return forward();
      served.proxy.intercept = undefined;
      return act(request, forward);
    };
  };
  const cutReply = (id: string) =>
    onceAt(id, (_, forward) => forward().then(() => Promise.reject(new Error("cut"))));

  test("pretty-printed JSON is stored with its digits and order, and with nothing added", async () => {
    const document = '{"z":1.0,"2":9007199254740993,"text":"a\\nb"}';
    const operations = [
      `{"uri":"${uri(index, "pretty")}","action":"create","document":${document.replace(/[{,]/g, "$&\r\n  ")}}`,
      JSON.stringify(add(uri(index, "pretty"))),
      JSON.stringify(add(uri(index, "neighbour"))),
    ];
    const add1 = "return function(c, i) c = c or {} c.n = i.n return c end";
    const body = `{"completion_mode":"WAIT_UNTIL_APPLIED","programs":{"add":"${add1}"},"operations":[${operations.join()}]}`;
    expect((await served.sluice.post("/v1/write", body)).body).toEqual({
      results: operations.map(() => ({ status: "APPLIED" })),
    });
    const merged = `${document.slice(0, -1)},"n":1}`;
    expect(await cluster.source(index, "pretty")).toBe(merged);
    expect((await served.sluice.get(`/v1/documents/search/${index}/s:pretty`)).text).toBe(merged);
  });

  test("the configured API key is sent", async () => {
    await applied(add(uri(index, "keyed")));
    expect(new Set(served.proxy.seen.map(({ headers }) => headers.authorization))).toEqual(
      new Set(["ApiKey aWQ6a2V5"]),
    );
  });

  test("bad operations fail alone, each with its cause", async () => {
    const routed = await cluster.createIndex({ mappings: { _routing: { required: true } } });
    await applied(upsert(uri(index, "object"), { a: { b: 1 } }));
    const cases: [object, RegExp | undefined][] = [
      [upsert(uri(index, "scalar"), { a: "x" }), /object mapping for \[a\]/],
      [upsert(uri(index, "good"), { n: 1 }), undefined],
      [upsert(uri(index, "good"), { n: "not a number" }), /failed to parse field \[n\]/],
      [upsert(uri(index, "k".repeat(513)), {}), /at most 512/],
      [upsert(uri(index, "reserved"), { _id: "other" }), /_id/],
      [upsert(uri(index, "reserved"), { __sink: {} }), /__sink/],
      [remove(uri("%2A", "good")), /index name/],
      [upsert(uri(routed, "a"), {}), /requires routing/],
    ];
    const results = await applied(...cases.map(([operation]) => operation));
    expect(results).toMatchObject(
      cases.map(([, cause]) =>
        cause
          ? {
              status: "FAILED",
              failure: { code: "INVALID_ARGUMENT", retryable: false, message: expect.stringMatching(cause) },
            }
          : { status: "APPLIED" },
      ),
    );
    expect(await read(uri(index, "good"))).toEqual({ n: 1 });
  });

  test("two processes that increment one document 500 times each reach 1000", async () => {
    const second = await startSluice({ config: served.config });
    cluster.later(() => second.stop());
    const callers = [applied, clientOf(() => second).applied].flatMap((send) =>
      Array.from({ length: 20 }, async () => {
        for (let done = 0; done < 25;) {
          const [result] = await send(add(uri(index, "shared")));
          if (result?.status === "APPLIED") done++;
          else expect(result?.failure).toMatchObject({ code: "CONFLICT", retryable: true });
        }
      }),
    );
    await Promise.all(callers);
    await second.stop();
    expect(await cluster.source(index, "shared")).toBe('{"n":1000}');
  });

  test("an outside update between two Merges is kept", async () => {
    await applied(add(uri(index, "outside")));
    await cluster.must("POST", `/${index}/_update/outside`, { doc: { theirs: true } });
    await applied(add(uri(index, "outside")));
    expect(await read(uri(index, "outside"))).toEqual({ n: 2, theirs: true });
  });

  test("a later Put wins over one whose bulk is delayed", async () => {
    const target = uri(index, "delayed");
    let later: ReturnType<typeof applied> | undefined;
    onceAt("delayed", async (_, forward) => {
      later = applied(upsert(target, { n: 2 }));
      await expect.poll(async () => (await get(`/v1/actors/address?uri=${target}`)).mailbox).toBe(2);
      return forward();
    });
    expect(statuses([...(await applied(upsert(target, { n: 1 }))), ...(await later!)])).toEqual([
      "APPLIED",
      "APPLIED",
    ]);
    expect(await read(target)).toEqual({ n: 2 });
  });

  test("a commit whose reply is cut is applied once: unknown when unmarked, APPLIED when marked", async () => {
    cutReply("cut");
    expect(await applied(add(uri(index, "cut")))).toMatchObject([
      { status: "FAILED", failure: { outcome_unknown: true, retryable: false } },
    ]);
    expect(await read(uri(index, "cut"))).toEqual({ n: 1 });

    cutReply("cut");
    const marked = () =>
      write("WAIT_UNTIL_APPLIED", [add(uri(index, "cut"))], {
        transaction: { source: "job", txid: 1, mode: "strict" },
      });
    expect(await marked()).toEqual([{ status: "APPLIED" }]);
    expect(served.proxy.intercept).toBeUndefined();
    expect(await marked()).toEqual([{ status: "APPLIED", duplicate: true }]);
    expect(await read(uri(index, "cut"))).toEqual({ n: 2 });
  });

  test("an opaque transaction is recomputed from the copy in its marks", async () => {
    const target = uri(index, "opaque");
    const pad = "word ".repeat(40_000);
    await applied(upsert(target, { n: 1, pad }));
    for (const n of [10, 20]) {
      const transaction = { source: "opaque-job", txid: 1, mode: "opaque" };
      expect(statuses(await write("WAIT_UNTIL_APPLIED", [add(target, n)], { transaction }))).toEqual([
        "APPLIED",
      ]);
    }
    expect(await read(target)).toEqual({ n: 21, pad });
  });

  test("of items that answer 201, 429 and 201, only the second is sent again, and the window shrinks", async () => {
    const windowSize = async () => (await get("/v1/actors/stores/search")).window.size;
    await expect
      .poll(() => applied(add(uri(index, "warm"))).then(windowSize), { interval: 1 })
      .toBeGreaterThanOrEqual(6);
    served.proxy.seen.length = 0;
    onceAt("r2", (request, forward) => rejectItem(request, forward, "r2"));
    const results = await applied(...["r1", "r2", "r3"].map((id) => add(uri(index, id))));
    expect(statuses(results)).toEqual(["APPLIED", "APPLIED", "APPLIED"]);
    expect(served.proxy.bulks().flat().sort()).toEqual(["r1", "r2", "r2", "r3"]);
    expect(await windowSize()).toBeLessThan(6);
  });

  test("visible writes answer only after a refresh, share no bulk with the others, and do not hold them up", async () => {
    const manual = await cluster.createIndex({ settings: { refresh_interval: -1 } });
    await applied(upsert(uri(manual, "gone"), {}), upsert(uri(manual, "gone-already"), {}));
    await cluster.refresh(manual);
    await applied(remove(uri(manual, "gone-already")));

    // A bulk each, and more of them than the window is wide.
    const operations = [
      ...Array.from({ length: 12 }, (_, n) => add(uri(manual, `visible-${n}`))),
      remove(uri(manual, "gone")),
      remove(uri(manual, "gone-already")),
    ];
    let answered = 0;
    const waiting = [];
    for (const [n, operation] of operations.entries()) {
      waiting.push(visible(operation).finally(() => answered++));
      expect(statuses(await applied(add(uri(manual, "applied"))))).toEqual(["APPLIED"]);
      await expect.poll(() => cluster.refreshListeners(manual), { interval: 5 }).toBe(n + 1);
    }
    expect([answered, await cluster.searchable(manual)]).toEqual([0, ["gone", "gone-already"]]);
    const waited = served.proxy.seen.filter((request) => request.url.includes("refresh="));
    expect(waited.map((request) => /refresh=(\w+)/.exec(request.url)?.[1])).toEqual(
      operations.map(() => "wait_for"),
    );
    expect(waited.filter((request) => request.body.includes('"applied"'))).toEqual([]);

    await cluster.refresh(manual);
    expect(new Set(statuses((await Promise.all(waiting)).flat()))).toEqual(new Set(["APPLIED"]));
  });

  test("when a visible write answers, a search shows it, also after a lost reply", async () => {
    const timed = await cluster.createIndex({ settings: { refresh_interval: "300ms" } });
    const transaction = (txid: number) => ({ transaction: { source: "visible-job", txid, mode: "strict" } });
    expect(statuses(await visible(add(uri(timed, "a"))))).toEqual(["APPLIED"]);
    expect(await cluster.searchable(timed)).toEqual(["a"]);

    // The write lands, and its connection is lost before any refresh.
    onceAt("b", async ({ body }) => {
      await cluster.must("POST", `/${timed}/_bulk`, body);
      throw new Error("cut");
    });
    expect(statuses(await write("WAIT_UNTIL_VISIBLE", [add(uri(timed, "b"))], transaction(1)))).toEqual([
      "APPLIED",
    ]);
    expect(await cluster.searchable(timed)).toEqual(["a", "b"]);
    expect(statuses(await write("WAIT_UNTIL_VISIBLE", [remove(uri(timed, "b"))], transaction(2)))).toEqual([
      "APPLIED",
    ]);
    expect(await cluster.searchable(timed)).toEqual(["a"]);
  });

  test("a hot document follows its alias to the next index", async () => {
    const [next, alias] = [await cluster.createIndex(), cluster.name()];
    await cluster.must("PUT", `/${index}/_alias/${alias}`);
    await applied(add(uri(alias, "hot")));
    await cluster.must("PUT", `/${next}/_doc/hot`, { n: 100 });
    await cluster.must("POST", "/_aliases", {
      actions: [{ remove: { index, alias } }, { add: { index: next, alias } }],
    });
    await applied(add(uri(alias, "hot")));
    expect([await cluster.source(index, "hot"), await cluster.source(next, "hot")]).toEqual([
      '{"n":1}',
      '{"n":101}',
    ]);
  });
});
