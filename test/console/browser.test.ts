import { once } from "node:events";
import { createServer, request } from "node:http";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { launchChromium } from "../../scripts/servers/chromium.js";
import { findOnPath } from "../../scripts/servers/install.js";
import { addressChart } from "../../src/actors/address/address-chart.js";
import { unavailable } from "../../src/model/failure.js";
import { add, EMBEDDED, serve, stall, statuses, upsert, uriOf } from "../http/harness.js";
import { elapse } from "../support/elapse.js";
import { describeUnless } from "../support/servers.js";

const LOGGED = { stores: { local: { ...EMBEDDED, log: { driver: "embedded" } } } };
const ACCEPTED = { completion_mode: "RETURN_AFTER_ACCEPTED" };
const MARKUP = `</pre><img src=x onerror="document.title='run'"><script>document.title='run'</script>&amp;`;
const replace = (key) => ({ uri: uriOf(key), action: "replace", document: { replayed: true } });
const actorAt = (uri) => `#uri=${encodeURIComponent(uri)}`;

/** Offers a Sluice under a path, as a reverse proxy may. */
async function underPrefix({ port }) {
  const proxy = createServer((incoming, outgoing) => {
    const { url, method, headers } = incoming;
    const forward = request(
      { host: "127.0.0.1", port, method, headers, path: url.replace("/ops/sluice", "") },
      (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(forward.on("error", () => outgoing.destroy()));
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  onTestFinished(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${proxy.address().port}/ops/sluice`;
}

describeUnless(findOnPath("chromium") ? undefined : "it needs chromium on the PATH", "the console", () => {
  let browser;
  beforeAll(async () => void (browser = await launchChromium()));
  afterAll(() => browser?.close());

  /** Every page must end with no error, no breach of its policy, no request elsewhere and no markup of a user's. */
  async function open(url, fragment = "", options = {}) {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(60_000);
    const requests = [];
    const faults = [];
    page.on("request", (request) => requests.push(request.url()));
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => {
      if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
        faults.push(message.text());
    });
    onTestFinished(async () => {
      const planted = await page.locator("main :is(img, script)").count();
      const title = await page.title();
      await page.close();
      const outside = requests.filter((request) => !request.startsWith(`${url}/`));
      expect({ faults, outside, planted, title }).toEqual({
        faults: [],
        outside: [],
        planted: 0,
        title: "Sluice",
      });
    });
    await page.goto(`${url}/${fragment}`);
    const region = (name) => page.getByRole("region", { name, exact: true });
    return {
      page,
      requests,
      region,
      /** Polls the text of a card, or of the whole page. */
      shown: (name?) =>
        expect.poll(
          async () => (await (name ? region(name) : page.locator("body")).innerText()).replace(/\s+/g, " "),
          { interval: 100 },
        ),
      press: (name) => page.getByRole("button", { name, exact: true }).click(),
      follow: (name) => page.getByRole("link", { name }).click(),
    };
  }

  function keepWriting(sluice) {
    let writing = true;
    const done = (async () => {
      while (writing)
        await Promise.all([sluice.write([...Array(20).fill(add("hot")), add("cool")]), elapse(50)]);
    })();
    onTestFinished(() => ((writing = false), done));
  }

  test("says what is empty, fits a phone in the dark, and says when Sluice is gone", async () => {
    const sluice = await serve();
    const { page, shown, follow } = await open(sluice.url, "", {
      colorScheme: "dark",
      viewport: { width: 390, height: 800 },
    });
    await shown("Busiest actors").toContain("No actor is live");
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(390);
    expect(await page.evaluate("getComputedStyle(document.body).backgroundColor")).toBe("rgb(15, 20, 26)");
    await follow("Feeds");
    await shown("Feeds").toContain("No feeds");
    await follow("Dead letters");
    await shown("Dead letters").toContain('The Store "local" has no Log');
    await follow("Partitions");
    await shown("Partitions").toContain("No partition is known");
    await sluice.stop();
    await shown().toMatch(/unreachable.*Sluice cannot be reached. What follows is as of \d\d:/);
  });

  test("charts the traffic, lists the busiest actor first, and asks for nothing while paused", async () => {
    const sluice = await serve(LOGGED);
    keepWriting(sluice);
    const { page, region, shown, press, requests } = await open(sluice.url);
    await shown("Throughput").toMatch(/[1-9][\d,.]* operations\/s [1-9][\d,.]* commits\/s/);
    // 21 operations in two commits, give or take the request in flight at either sample.
    await shown("Fold ratio").toMatch(/ (9|10|11)(\.\d)? operations per commit/);
    await shown("Busiest actors").toMatch(/s:hot .*s:cool /);
    const isTealDrawn = (canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return data.some((red, at) => at % 4 === 0 && red < 30 && data[at + 1] > 110 && data[at + 3] > 200);
    };
    await expect
      .poll(() => region("Throughput").locator("canvas").evaluate(isTealDrawn), { interval: 250 })
      .toBe(true);
    expect(requests.filter((url) => url.includes("dead-letters"))).toEqual([]);

    await page.clock.install();
    await page.reload();
    await press("Pause updates");
    await shown().toContain("Resume updates");
    requests.length = 0;
    await page.clock.runFor(10_000);
    expect(requests.filter((url) => url.includes("/v1/"))).toEqual([]);
    await press("Resume updates");
    await expect.poll(() => requests.join()).toContain("/v1/actors/partitions");
  });

  test("draws an actor's real chart, with its state, mailbox, marks and exact document", async () => {
    const sluice = await serve();
    const document = `{"z":9007199254740993,"2":1.0,"1":[],"__proto__":{},"text":${JSON.stringify(MARKUP)}}`;
    const body = `{"completion_mode":"WAIT_UNTIL_APPLIED","transaction":{"source":"job-7","txid":"9007199254740995","mode":"strict"},
      "operations":[{"uri":"${uriOf("a")}","action":"upsert","document":${document}}]}`;
    expect(statuses(await sluice.post("/v1/write", body))).toEqual(["APPLIED"]);
    const { page, shown, follow, press } = await open(sluice.url);
    await follow(uriOf("a"));
    const laidOut = `{\n  "z": 9007199254740993,\n  "2": 1.0,\n  "1": [],\n  "__proto__": {},\n  "text": ${JSON.stringify(MARKUP)}\n}`;
    expect(await page.getByLabel("Document").textContent()).toBe(laidOut);
    await shown("Actor").toMatch(/job-7 9007199254740995 .*The actor's copy/);
    await press("Read from the Store");
    await shown("Actor").toContain("Read from the Store at");
    expect(await page.getByLabel("Document").textContent()).toBe(laidOut);

    const { states } = addressChart.config;
    const transitions = Object.entries(states).flatMap(([from, { on }]) =>
      Object.entries(on).map(([event, to]) => `${from} → ${to} on ${event}`),
    );
    expect(await page.locator(".state text").allTextContents()).toEqual(Object.keys(states));
    expect((await page.locator(".transition title").allTextContents()).sort()).toEqual(transitions.sort());

    const { reached, release } = stall(sluice);
    const writes = [sluice.write([add("a")])];
    await reached;
    writes.push(sluice.write([add("a"), add("a"), add("a")]));
    await shown("Actor").toMatch(/State committing Mailbox 4 /);
    expect(await page.locator(".state.current text").textContent()).toBe("committing");
    release();
    await Promise.all(writes);
    await shown("Actor").toMatch(/State idle .*"n": 4/);
  });

  test("under a proxy's path, shows a bad address as text, and an absent or large document as such", async () => {
    const sluice = await serve();
    await sluice.write([upsert("large", { text: "x".repeat(1_000_000) })]);
    const { page, shown, press } = await open(await underPrefix(sluice), actorAt(MARKUP));
    await shown("Actor").toContain("<img src=x");
    for (const [key, expected] of [
      ["absent", /State passive .*There is no document at/],
      ["large", /too large to follow.*Only the first 200,000 characters/],
    ]) {
      await page.getByLabel("Address", { exact: true }).fill(uriOf(key));
      await press("Inspect");
      await shown("Actor").toMatch(expected);
    }
  });

  test("names the record, the address and the failure that block a partition and a feed", async () => {
    const feeds = { copies: { from: "sink://local/shop/items", to: "sink://copy/items", delay: "50ms" } };
    const sluice = await serve({ stores: { ...LOGGED.stores, copy: EMBEDDED }, feeds });
    const fail = (name) =>
      vi
        .spyOn(sluice.services.stores.get(name).actor.store, "load")
        .mockImplementation(async (addresses) =>
          addresses.map(() => ({ kind: "unavailable", failure: unavailable(MARKUP) })),
        );
    const { shown, follow } = await open(sluice.url, "#view=feeds");
    const target = fail("copy");
    await sluice.write([add("a")]);
    await shown("Feeds").toMatch(
      /copies sink:\/\/local\/shop\/items → sink:\/\/copy\/items .*UNAVAILABLE .*<img src=x/,
    );
    await shown().toContain("1 feed cannot publish");
    target.mockRestore();
    await shown("Feeds").toMatch(/waiting 50 ms 0 of 1,000,000 [1-9]/);

    const source = fail("local");
    await sluice.write([add("stuck")], ACCEPTED);
    await shown().toContain("1 partition cannot move on");
    await follow("Partitions");
    await shown("Partitions").toMatch(
      /Offset 0 waits for the Store \(\d+ m?s\) sink:\/\/local\/shop\/items\/s:stuck UNAVAILABLE .*<img src=x/,
    );
    await shown("Lag").toContain(" 1 records behind");
    source.mockRestore();
    await shown().not.toContain("cannot move on");

    const { log } = sluice.services.stores.get("local");
    const reports = await log.inspect();
    Object.assign(reports[2], { state: "stopped", stop: { cause: "offsets_lost", message: MARKUP } });
    vi.spyOn(log, "inspect").mockResolvedValue(reports);
    await shown("Partitions").toMatch(
      /back local local-writes\/2 stopped .*offsets_lost .*sluice partition resume local --partition 2/,
    );
  });

  test("pages and filters dead letters, shows one as text, and replays only when that is confirmed", async () => {
    const sluice = await serve(LOGGED);
    const raise = { uri: uriOf("raise"), action: "merge", program: "raise", document: { text: MARKUP } };
    const keys = ["mended", ...Array.from({ length: 30 }, (_, index) => `other${index}`)];
    await sluice.write([raise, ...keys.map(replace)], {
      ...ACCEPTED,
      programs: { raise: "return function(_, i) error(i.text) end" },
    });
    await sluice.post("/v1/flush", { store: "local" });
    await sluice.write([upsert("mended", {}), upsert("other0", {})]);
    const { page, region, shown, press, requests } = await open(sluice.url, "#view=letters");
    const letters = region("Dead letters").locator("button.link");
    await expect.poll(() => letters.count()).toBe(25);
    await press("Next");
    await expect.poll(() => letters.count()).toBe(7);
    const listOnly = async (key) => {
      await page.getByLabel("Address prefix").fill(uriOf(key));
      await press("List");
      await shown("Dead letters").toContain(uriOf(key));
      await expect.poll(() => letters.count()).toBe(1);
    };

    await listOnly("raise");
    await letters.click();
    await shown("Dead letter").toContain(MARKUP);
    expect(JSON.parse(await page.getByLabel("Value").textContent()).document).toEqual({ text: MARKUP });
    page.once("dialog", (dialog) => dialog.dismiss());
    await press("Replay");

    await listOnly("mended");
    page.once("dialog", (dialog) => dialog.accept());
    await press("Replay all that match");
    await shown("Dead letters").toContain("Put 1 letter on the Log");
    await sluice.post("/v1/flush", { store: "local" });
    const documents = (await sluice.read(uriOf("mended"), uriOf("other0"))).map(({ document }) => document);
    expect(documents).toEqual([{ replayed: true }, {}]);
    expect(requests.filter((url) => url.endsWith("/replay"))).toHaveLength(1);
  });

  test("asks for a token, and works through a gateway that has lost a process", async () => {
    const scopes = { reader: ["read"], writer: ["write"], operator: ["read", "write", "admin"] };
    const http = {
      tokens: Object.entries(scopes).map(([name, scopes]) => ({ token: `secret-${name}`, scopes })),
    };
    const operator = { authorization: "Bearer secret-operator" };
    const [engine, lost] = [await serve({ ...LOGGED, http }), await serve({ http })];
    const gateway = await serve(
      { http, stores: { local: { engines: [engine.url], workers: [lost.url] } } },
      { role: "gateway" },
    );
    await lost.stop();
    await gateway.write([upsert("a", { n: 7 })], {}, operator);
    await gateway.write([replace("missing")], ACCEPTED, operator);
    await gateway.post("/v1/flush", { store: "local" }, operator);

    const { page, region, shown, press, follow, requests } = await open(gateway.url, actorAt(uriOf("a")));
    const signIn = async (token) => {
      await page.getByLabel("Token").fill(token);
      await press("Sign in");
    };
    const replayFirst = async () => {
      await region("Dead letters").locator("button.link").click();
      page.once("dialog", (dialog) => dialog.accept());
      await press("Replay");
    };
    await signIn("secret-wrong");
    await shown("Sign in").toContain("Sluice does not know that token");
    await signIn("secret-writer");
    await shown("Sign in").toContain('The token lacks the scope "read"');
    await signIn("secret-reader");
    expect(await page.getByLabel("Document").textContent()).toBe('{\n  "n": 7\n}');
    await shown("Actor").toContain(`Process ${engine.url}`);
    await shown().toContain(`The figures leave out ${lost.url}`);
    await shown("Throughput").toContain("0 operations/s");
    await follow("Partitions");
    await shown("Partitions").toContain(`${engine.url} running`);
    await page.reload();
    await follow("Dead letters");
    await replayFirst();
    await shown("Dead letters").toContain('The token lacks the scope "admin"');

    await press("Sign out");
    await signIn("secret-operator");
    await replayFirst();
    await shown("Dead letters").toContain("Put 1 letter on the Log");
    expect([page.url(), ...requests].join()).not.toContain("secret");
  });
});
