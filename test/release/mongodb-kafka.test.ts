import { expect, it } from "vitest";
import { readJson } from "../../scripts/release/fixture-files.js";
import { FEED_TOPIC, LOG_TOPIC, SOURCE_TOPIC } from "../../scripts/release/history.js";
import { appendRecords, readTopics, type SavedKafka } from "../../scripts/release/sites/kafka-topics.js";
import { openMongoSite } from "../../scripts/release/sites/mongodb.js";
import { describeOn } from "../support/servers.js";
import { carriesOn, RELEASES } from "./carries-on.js";

for (const release of RELEASES) {
  describeOn(["mongodb8", "kafka"], `the MongoDB collections and Kafka topics of release ${release}`, () => {
    const restored = carriesOn(release, "mongodb", openMongoSite);

    it("reads a source on from its committed offset, and counts each record once", async () => {
      const { caller } = restored();
      await expect
        .poll(async () => (await caller.get<{ partitions: object[] }>("/v1/actors/partitions")).partitions)
        .toContainEqual(expect.objectContaining({ topic: SOURCE_TOPIC, lag: 0 }));
      expect(await caller.n("clicked")).toBe(111);
      expect((await caller.letters()).filter(({ origin }) => origin === "source")).toHaveLength(1);
    });

    it("gives no effect to late copies of the release's writer and replay records", async () => {
      const { site, caller, fixture } = restored();
      const { topics } = await readJson<SavedKafka>(fixture, "kafka.json");
      const copies = topics[LOG_TOPIC].map((records) =>
        records.filter(({ headers }) => headers["sluice-writer"] ?? headers["sluice-replay"]),
      );
      const read = () => caller.post("/v1/read", { uris: copies.flat().map(({ key }) => key) });
      const before = await read();
      await appendRecords(site.brokers, LOG_TOPIC, copies);
      await caller.flush();
      expect(await read()).toEqual(before);
    });

    it("publishes a feed's backlog to its topic, after the release's events and under a later epoch", async () => {
      const { site } = restored();
      const eventsOf = async (key: string) =>
        (await readTopics(site.brokers, [FEED_TOPIC]))[FEED_TOPIC].flat().filter(
          (event) => event.key === key,
        );
      await expect.poll(async () => (await eventsOf("backlog")).at(-1).value).toBe('{"n":10}');
      const events = await eventsOf("backlog");
      const [first, last] = [events[0], events.at(-1)].map(({ headers }) =>
        headers["sluice-feed"].split("/"),
      );
      expect(last.slice(0, 3)).toEqual(first.slice(0, 3));
      expect(Number(last[3])).toBeGreaterThan(Number(first[3]));
    });
  });
}
