import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { launchChromium } from "../../scripts/servers/chromium.js";
import { findOnPath } from "../../scripts/servers/install.js";
import { addressChart } from "../../src/actors/address/address-chart.js";
import { unavailable } from "../../src/model/failure.js";
import { kafkaTopics, mongoDatabase } from "../actors/stream-rig.js";
import { ADD, add, EMBEDDED, serve, stall, statuses, upsert, uriOf } from "../http/harness.js";
import { elapse } from "../support/elapse.js";
import { folderWith } from "../support/folders.js";
import { startKafkaProxy } from "../support/kafka.js";
import { describeOn, describeUnless, servers } from "../support/servers.js";

const LOGGED = { stores: { local: { ...EMBEDDED, log: { driver: "embedded" } } } };
const ACCEPTED = { completion_mode: "RETURN_AFTER_ACCEPTED" };
const MARKUP = `</pre><img src=x onerror="document.title='run'"><script>document.title='run'</script>&amp;`;
const PHONE = { viewport: { width: 390, height: 800 } };
const replace = (key) => ({ uri: uriOf(key), action: "replace", document: { replayed: true } });
const actorAt = (uri) => `#uri=${encodeURIComponent(uri)}`;

const flush = (sluice) => sluice.post("/v1/flush", { store: "local" });

/** Has a Store's loads fail, with markup for a cause, until the spy is restored. */
function failLoads(sluice, name = "local") {
  return vi
    .spyOn(sluice.services.stores.get(name).actor.store, "load")
    .mockImplementation(async (addresses) =>
      addresses.map(() => ({ kind: "unavailable", failure: unavailable(MARKUP) })),
    );
}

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
  async function open(url, fragment = "", { unhurried = false, ...options } = {}) {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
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
    // A page polls at once when its tab is shown again, which spares most tests the 2 s between polls.
    const hurry = () => unhurried || page.evaluate("document.dispatchEvent(new Event('visibilitychange'))");
    const button = (name) => page.getByRole("button", { name, exact: true });
    return {
      page,
      button,
      requests,
      region,
      /** Polls the text of a card, or of the whole page. */
      shown: (name?) =>
        expect.poll(
          async () => {
            await hurry();
            return (await (name ? region(name) : page.locator("body")).innerText()).replace(/\s+/g, " ");
          },
          { interval: 200 },
        ),
      press: (name) => button(name).click(),
      confirm: (name) => (page.once("dialog", (dialog) => dialog.accept()), button(name).press("Enter")),
      follow: (name) => page.getByRole("link", { name }).click(),
      focused: () => page.evaluate("document.activeElement.textContent.trim()"),
      /** Polls whether all of an element is on the screen. */
      inView: (locator) =>
        expect.poll(async () => {
          const [{ x, y, width, height }, screen] = [await locator.boundingBox(), page.viewportSize()];
          return x >= 0 && y >= -1 && x + width <= screen.width && y + height <= screen.height + 1;
        }),
      /** The text of each table cell that is cut off, or lies beyond the screen's edge. */
      cut: () =>
        page
          .locator("td")
          .evaluateAll((cells) =>
            cells
              .filter(
                (cell) =>
                  cell.getBoundingClientRect().right > cell.ownerDocument.documentElement.clientWidth ||
                  cell.scrollWidth > cell.clientWidth + 1,
              )
              .map((cell) => cell.textContent),
          ),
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

  test("offers a first write that works, says what is empty, fits a phone in the dark, and says when Sluice is gone", async () => {
    const sluice = await serve();
    const { page, shown, follow, cut } = await open(sluice.url, "", { colorScheme: "dark", ...PHONE });
    const command = await page.getByLabel("Command").textContent();
    await follow("watch it change");
    await shown("Actor").toContain("There is no document at");
    await promisify(execFile)("sh", ["-c", command], { env: { PATH: process.env.PATH } });
    await shown("Actor").toContain('"text": "Hello"');
    await shown("Actor").not.toContain("There is no document");
    await shown("Busiest actors").toContain("sink://local/greetings/s:hello");
    expect(await cut()).toEqual([]);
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
    const { page, region, shown, press, requests } = await open(sluice.url, "", { unhurried: true });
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
    expect(requests.filter((url) => /v1\/(dead-letters(?!.*counts$)|pipeline|scan)/.test(url))).toEqual([]);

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
    const { page, region, shown, follow, inView, cut, confirm } = await open(sluice.url, "#view=feeds");
    const target = failLoads(sluice, "copy");
    await sluice.write([add("a")]);
    await shown("Feeds").toMatch(
      /copies sink:\/\/local\/shop\/items → sink:\/\/copy\/items .*UNAVAILABLE .*<img src=x/,
    );
    await shown().toContain("1 feed cannot publish");
    target.mockRestore();
    await shown("Feeds").toMatch(/waiting Nothing 50 ms 0 of 1,000,000 [1-9]/);
    await confirm("Pause");
    await shown("Feeds").toMatch(/items paused .*Resume/);
    await confirm("Resume");
    await shown("Feeds").toContain("items waiting");

    const source = failLoads(sluice);
    await sluice.write([add("stuck")], ACCEPTED);
    await shown().toMatch(/1 partition cannot move on. local-writes\/\d: .*<img src=x/);
    await follow("Partitions");
    await shown("Partitions").toMatch(
      /\d stuck Offset 0 waits for the Store \(\d+ m?s\) sink:\/\/local\/shop\/items\/s:stuck UNAVAILABLE .*<img src=x/,
    );
    await shown("Lag").toContain(" 1 records behind");
    await inView(region("Partitions").locator(".failure")).toBe(true);
    await page.setViewportSize(PHONE.viewport);
    await inView(page.getByText("cannot move on")).toBe(true);
    expect(await cut()).toEqual([]);
    source.mockRestore();
    await shown().not.toContain("cannot move on");

    const { log } = sluice.services.stores.get("local");
    const reports = await log.inspect();
    Object.assign(reports[2], { state: "stopped", stop: { cause: "offsets_lost", message: MARKUP } });
    vi.spyOn(log, "inspect").mockResolvedValue(reports);
    await shown("Partitions").toMatch(
      /local-writes\/2 stopped .*offsets_lost .*sluice partition resume local --partition 2/,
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
    await flush(sluice);
    await sluice.write([upsert("mended", {}), upsert("other0", {})]);
    const { page, region, shown, press, confirm, inView, cut, button, requests } = await open(
      sluice.url,
      "#view=letters",
    );
    const letters = region("Dead letters").locator("a.position");
    await expect.poll(() => letters.count()).toBe(25);
    await shown("Dead letters").toContain("32 letters");
    for (const [place, viewport] of [
      [20, page.viewportSize()],
      [21, PHONE.viewport],
    ]) {
      await page.setViewportSize(viewport);
      await letters.nth(place).click();
      await shown("Dead letter").toContain(`Dead letter ${await letters.nth(place).textContent()} `);
      await inView(button("Dismiss")).toBe(true);
      await confirm("Dismiss");
      await inView(page.getByText("Dismissed 1 letter")).toBe(true);
      await shown("Dead letter").toContain("Status dismissed");
      expect(await cut()).toEqual([]);
    }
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
    await confirm("Replay all that match");
    await shown("Dead letters").toContain("Put 1 letter on the Log");
    await flush(sluice);
    const documents = (await sluice.read(uriOf("mended"), uriOf("other0"))).map(({ document }) => document);
    expect(documents).toEqual([{ replayed: true }, {}]);
    expect(requests.filter((url) => url.endsWith("/replay"))).toHaveLength(1);
  });

  test("raises an alarm for a failed Merge, and follows each letter's status with the focus and the address kept", async () => {
    const sluice = await serve({ stores: { first: LOGGED.stores.local, ...LOGGED.stores } });
    const { page, region, shown, follow, confirm, focused } = await open(sluice.url);
    const needsDocument = { ...ACCEPTED, programs: { add: "return function(c) c.n = 1 return c end" } };
    for (const key of ["older", "newer"]) {
      await sluice.write([add(key)], needsDocument);
      await flush(sluice);
    }
    await shown().toMatch(/Store local has 2 open dead letters.*Dead letters 2/);
    await follow("See why");
    await shown("Dead letters").toMatch(/2 letters.* open .*s:newer.* open .*s:older/);
    await page.getByLabel("Address prefix").fill(uriOf("o"));
    await page.getByLabel("Last failed").selectOption("Last hour");
    await shown("Dead letters").toContain("1 letter ");
    await region("Dead letters").locator("a.position").click();

    await page.reload();
    await shown("Dead letter").toMatch(/Status open .*s:older/);
    const fields = ["Store", "Status", "Last failed", "Address prefix"];
    const values = fields.map((name) => page.getByLabel(name, { exact: true }).inputValue());
    expect(await Promise.all(values)).toEqual(["local", "open", "60", uriOf("o")]);

    await confirm("Replay");
    await shown("Dead letter").toMatch(/Status open .*Failed again .*Copies 2/);
    await shown("Dead letters").toContain("open failed 2×");
    expect(await focused()).toBe("Replay");
    await sluice.write([upsert("older", {})]);
    await confirm("Replay");
    await shown("Dead letter").toContain("Status resolved");
    await shown("Dead letters").toContain("No dead letter matches");
    expect(await focused()).toBe("Replay");
    await shown().toContain("Store local has 1 open dead letter.");
  });

  test("follows a document through Puts, an outage and a Delete, and finds one that another process wrote", async () => {
    const sluice = await serve();
    const { page, shown } = await open(sluice.url, actorAt(uriOf("a")));
    for (const n of [1, 2]) {
      await sluice.write([upsert("a", { n })]);
      await shown("Actor").toContain(`"n": ${n}`);
    }
    const outage = failLoads(sluice);
    await sluice.write([upsert("a", { n: 3 })]);
    await shown("Actor").toContain("<img src=x");
    outage.mockRestore();
    await shown("Actor").toContain('"n": 3');
    await shown().not.toContain("<img src=x");
    await sluice.write([{ uri: uriOf("a"), action: "delete" }]);
    await shown("Actor").toContain("There is no document at");

    // No actor tells of this write, as none does of another process's.
    const { actor } = sluice.services.stores.get("local");
    vi.spyOn(actor, "addressReport").mockReturnValue(actor.addressReport(uriOf("a")));
    await sluice.write([upsert("a", { n: 4 })]);
    await page.clock.setFixedTime(Date.now() + 60_000);
    await shown("Actor").toContain('"n": 4');
  });

  test("ranks actors by their recent rate, and keeps the focus on its row as they change places", async () => {
    const sluice = await serve();
    await sluice.write(Array(200).fill(add("earlier")));
    await sluice.write([add("later")]);
    const { page, shown, follow, focused } = await open(sluice.url);
    await shown("Busiest actors").toMatch(/s:earlier .*s:later /);
    await page.getByRole("link", { name: uriOf("later") }).focus();
    const { clock } = sluice.services.environment;
    const aMinuteOn = vi.spyOn(clock, "nowMs").mockImplementation(() => Date.now() + 60_000);
    onTestFinished(() => aMinuteOn.mockRestore());
    await sluice.write(Array(20).fill(add("later")));
    await shown("Busiest actors").toMatch(/s:later idle [\d.]+\/s 21 .*s:earlier idle 0\/s 200 /);
    expect(await focused()).toBe(uriOf("later"));
    await follow("operations");
    await shown("Busiest actors").toMatch(/s:earlier .*s:later /);
  });

  test("browses Stores, paths and documents by page and prefix, and shows them as text", async () => {
    const sluice = await serve({ stores: { empty: EMBEDDED, local: EMBEDDED } });
    const keys = Array.from({ length: 30 }, (_, index) => `key${10 + index}`);
    await sluice.write(keys.map((key) => upsert(key, { key })));
    const marked = `local/shop/items/s:${encodeURIComponent("<img src=x>")}`;
    await sluice.send(
      "PUT",
      `/v1/documents/${marked}`,
      `{"big":9007199254740993,"text":${JSON.stringify(MARKUP)}}`,
    );
    const { page, region, shown, follow, press, inView, cut } = await open(sluice.url, "#view=documents");
    await shown("Paths").toContain("Nothing is stored here");
    await page.getByLabel("Store", { exact: true }).selectOption("local");
    await follow("shop/items");
    await shown("Documents").toMatch(
      /\{"big":9007199254740993,"text":"<\/pre><img src=x.*s:key33 \{"key":"key33"\} Previous/,
    );
    await follow("s:key11");
    await shown("Actor").toContain('"key": "key11"');
    await press("Next");
    await shown("Documents").toMatch(/with s:key34 .*s:key39 /);
    await page.reload();
    await shown("Documents").toMatch(/with s:key34 /);
    await press("Previous");
    await shown("Documents").toContain("s:key10");

    await page.setViewportSize(PHONE.viewport);
    await page.getByLabel("Key prefix").fill("<img");
    await press("List");
    await expect.poll(() => region("Documents").getByRole("link").count()).toBe(1);
    await region("Documents").getByRole("link").click();
    await shown("Actor").toContain('"big": 9007199254740993');
    await inView(page.getByLabel("Address", { exact: true })).toBe(true);
    expect(await cut()).toEqual([]);
  });

  test("draws the pipeline through a gateway, marks what is stuck, and shows timers and undelivered events", async () => {
    const programs = folderWith({
      "lines.lua": `return function(record, out)
        out.send{ uri = sluice.uri("sink://local/shop/items", record.value.sku), program = "sell", document = {} }
      end`,
      "sell.lua": `return function(item, _, ctx)
        ctx.set_timer(${JSON.stringify(MARKUP)}, ctx.time + 3600000, "add", { n = 1 })
        ctx.send{ uri = "sink://local/shop/totals/s:all", program = "add", document = { n = 1 } }
        ctx.emit("sold", { value = {} })
        return {}
      end`,
      "add.lua": ADD,
    });
    const engine = await serve({
      ...LOGGED,
      programs,
      sources: { orders: { topic: "orders", store: "local", route: "lines" } },
      feeds: { totals: { from: "sink://local/shop/totals", topic: "total-changes", delay: "50ms" } },
      outputs: { sold: { topic: "sales" } },
    });
    const gateway = await serve({ stores: { local: { engines: [engine.url] } } }, { role: "gateway" });
    const order = () => gateway.post("/v1/topics/local/orders", { records: [{ value: { sku: "a" } }] });
    const { page, region, shown, follow, press, confirm, inView } = await open(gateway.url, "#view=pipeline");
    await shown("Pipeline").toContain("total-changes");
    const edges = await page.locator(".edge title").allTextContents();
    expect(edges.map((edge) => edge.replaceAll(/sink:\/\/local\/|@local/g, "")).sort()).toEqual([
      "collection:shop/totals → feed:totals",
      "feed:totals → topic:total-changes",
      "output:sold → topic:sales",
      "program:add → collection:shop/totals",
      "program:lines → program:sell",
      "program:sell → collection:shop/items",
      "program:sell → output:sold",
      "program:sell → program:add",
      "source:orders → program:lines",
      "topic:local-writes → store:local",
      "topic:orders → source:orders",
    ]);

    const ordering = setInterval(() => void order().catch(() => undefined), 200);
    onTestFinished(() => clearInterval(ordering));
    for (const node of [
      /source orders [1-9][\d.]*\/s · lag \d+ time \d/,
      /shop\/totals [1-9]/,
      /output sold [1-9]/,
    ])
      await shown("Pipeline").toMatch(node);
    clearInterval(ordering);
    await region("Pipeline").getByRole("link", { name: "source orders" }).click();
    await confirm("Pause");
    await shown("Pipeline").toContain("source · paused orders");
    await order();
    await shown("Node").toMatch(/Lag [1-9]/);
    await shown().not.toContain("stuck");

    const { log } = engine.services.stores.get("local").log.topics;
    const append = log.append.bind(log);
    const refusing = vi
      .spyOn(log, "append")
      .mockImplementation(async (topic, ...rest) =>
        topic === "sales"
          ? { offsets: [], uncertain: 0, failure: unavailable(MARKUP) }
          : append(topic, ...rest),
      );
    await confirm("Resume");
    await shown("Pipeline").toMatch(/output sold is stuck. .*<img src=x.*output · stuck sold/);
    await page.setViewportSize(PHONE.viewport);
    await page.locator(".node.output").click();
    await inView(region("Node").getByText("<img src=x")).toBe(true);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(390);

    await follow("Actors");
    await follow(uriOf("a"));
    await shown("Actor").toMatch(
      /<img src=x.* add orders .*message sink:\/\/local\/shop\/totals\/s:all event output sold/,
    );
    await press("Why?");
    await region("Actor").getByText("held", { exact: true }).first().waitFor();
    refusing.mockRestore();
    await shown("Actor").not.toContain("output sold");
    await follow("Pipeline");
    await shown("Pipeline").not.toContain("stuck");

    writeFileSync(join(programs, "sell.lua"), "return function() return {} end");
    await confirm("Reload programs");
    await shown("Pipeline").toMatch(/Reloaded. Changed: .*program sell/);
    await expect
      .poll(() => page.locator(".edge title").allTextContents())
      .not.toContain("program:sell → output:sold");
  });

  describeOn(["kafka", "mongodb8"], "through a gateway over an engine and a worker", () => {
    test("shows an address once and as the worker left it, and names the Log when Kafka is down", async () => {
      const [kafka, mongo] = [await kafkaTopics(), mongoDatabase()];
      const proxy = await startKafkaProxy(servers.kafka.port);
      onTestFinished(() => proxy.close());
      const log = kafka.storeLog();
      const [engine, worker] = await Promise.all([
        serve(
          {
            stores: {
              main: { storage: mongo.storage, log: { ...log, brokers: [`127.0.0.1:${proxy.port}`] } },
            },
          },
          { role: "engine" },
        ),
        serve({ stores: { main: { storage: mongo.storage, log } } }, { role: "worker" }),
      ]);
      const gateway = await serve(
        {
          stores: { main: { engines: [engine.url], workers: [worker.url] } },
          gateway: { probe_interval: "100ms" },
        },
        { role: "gateway" },
      );
      const merge = { ...add("a"), uri: `sink://main/${mongo.name}/items/s:a` };
      const { region, shown } = await open(gateway.url, actorAt(merge.uri));
      await shown("Busiest actors").toContain("/v1/documents/main/demo/greetings/s:hello");
      await gateway.write([merge]);
      await shown("Actor").toMatch(RegExp(`Process ${engine.url} .*"n": 1 `));
      await gateway.write(Array(20).fill(merge), ACCEPTED);
      await shown("Actor").toMatch(RegExp(`Process ${worker.url} Also live in ${engine.url} .*"n": 21 `));
      await shown("Busiest actors").toMatch(/s:a idle [\d.]+\/s 21 /);
      expect(await region("Busiest actors").getByRole("link", { name: merge.uri }).count()).toBe(1);

      await proxy.close();
      // An idle engine would look by itself within 30 s.
      void engine.services.stores.get("main").log.topics.refresh();
      await shown().toContain("Store main: the Log is unavailable.");
    });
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

    const { page, region, shown, press, confirm, follow, requests } = await open(
      gateway.url,
      actorAt(uriOf("a")),
    );
    const signIn = async (token) => {
      await page.getByLabel("Token").fill(token);
      await press("Sign in");
    };
    const replayFirst = async () => {
      await region("Dead letters").locator("a.position").click();
      await confirm("Replay");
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
    await shown("Dead letter").toContain('The token lacks the scope "admin"');

    await press("Sign out");
    await signIn("secret-operator");
    await replayFirst();
    await shown("Dead letter").toContain("Put 1 letter on the Log");
    expect([page.url(), ...requests].join()).not.toContain("secret");
  });
});
