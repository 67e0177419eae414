import { Binary, Decimal128, Long } from "mongodb";
import { expect, it, onTestFinished } from "vitest";
import { launchDebezium } from "../../../scripts/servers/kafka-connect.js";
import { findPostgres, launchPostgres } from "../../../scripts/servers/postgres.js";
import { serve } from "../../http/harness.js";
import { describeOn, describeUnless, servers } from "../../support/servers.js";
import { kafkaTopics, lettersOf, mongoDatabase, searchIndex } from "../stream-rig.js";
import { COLUMNS, CREATE_TABLE, differences, insert, SMALL } from "./postgres-columns.js";

/** Each is the source's format and the connector's settings. */
const OUTPUTS = {
  plain: ["debezium", {}],
  flattened: [
    "connect",
    { transforms: "flatten", "transforms.flatten.type": "io.debezium.transforms.ExtractNewRecordState" },
  ],
  cloudevents: [
    "debezium",
    {
      "value.converter": "io.debezium.converters.CloudEventsConverter",
      "value.converter.serializer.type": "json",
      "value.converter.data.serializer.type": "json",
    },
  ],
};
const outputs = Object.keys(OUTPUTS);
const topicOf = (output) => `${output}.public.things`;

const SNAPSHOT = [insert(1, COLUMNS), insert(2, SMALL), insert(3, {}), insert(4, COLUMNS), insert(5, SMALL)];
const CHANGES = [
  insert(6, COLUMNS),
  "update things set name = 'changed', ratio = 0.75, small = null where id in (1, 6);",
  "update things set id = 20 where id = 2;",
  "delete from things where id = 5;",
  "insert into things (id, single, double, zoned_at) values (7, 'NaN', 'Infinity', 'infinity'), (8, '-Infinity', 'NaN', null);",
  // The new key's event lacks the TOASTed columns, and is a dead letter. The next two statements follow its advice.
  "update things set id = 40 where id = 4;",
  "alter table things replica identity full;",
  "update things set name = 'sent whole' where id = 40;",
  "update things set id = 41 where id = 40;",
];

/** As JSON that PostgreSQL can read back without losing a digit. */
function jsonOf(document) {
  return JSON.stringify(document, function (name, value) {
    const stored = this[name];
    if (stored instanceof Binary) return stored.toString("base64");
    const isNumber = stored instanceof Long || stored instanceof Decimal128 || typeof stored === "number";
    return isNumber ? String(stored) : value;
  });
}

describeOn(["kafka", "mongodb8", "opensearch"], "Debezium", () => {
  describeUnless(findPostgres() ? undefined : "it needs PostgreSQL's server", "on PostgreSQL", () => {
    it("keeps MongoDB and search equal to a table of every type, however its events are written", async () => {
      const [kafka, mongo, search] = [await kafkaTopics(), mongoDatabase(), searchIndex("opensearch")];
      const postgres = await launchPostgres();
      onTestFinished(postgres.stop);
      await postgres.sql([CREATE_TABLE, ...SNAPSHOT].join("\n"));
      await Promise.all(outputs.map((output) => kafka.create(topicOf(output))));
      const connectors = Object.fromEntries(
        outputs.map((output) => [kafka.name(output), OUTPUTS[output][1]]),
      );
      const connect = await launchDebezium(servers.kafka.brokers, postgres.port, connectors);
      onTestFinished(connect.stop);

      const sources = {};
      for (const output of outputs) {
        const source = (store, path, more = {}) => ({
          topic: kafka.name(topicOf(output)),
          group: kafka.name(`${output}-${store}`),
          format: OUTPUTS[output][0],
          uri: `sink://${store}/${path}/i:{key.id}`,
          ...more,
        });
        sources[`${output}-mongo`] = source("mongo", `${mongo.name}/${output}`);
        sources[`${output}-search`] = source("search", `${search.name}-${output}`, { non_finite: "drop" });
      }
      const stores = {
        mongo: { storage: mongo.storage, log: kafka.storeLog("mongo") },
        search: { storage: search.storage, log: kafka.storeLog("search") },
      };
      const sluice = await serve({ stores, sources, lua: { inline_programs: false } });

      const searched = async (output, query = "") => {
        const index = `${servers.opensearch.endpoint}/${search.name}-${output}`;
        await fetch(`${index}/_refresh`);
        const text = await (
          await fetch(`${index}/_search?filter_path=hits.hits._source&size=99${query}`)
        ).text();
        // Cut from the text, since parsing would round the long integers.
        return text
          .slice(0, -4)
          .split(/\}?,?\{"_source":/)
          .slice(1);
      };
      const wrong = async () => {
        const found = await Promise.all(
          outputs.map(async (output) => {
            const documents = await mongo.db
              .collection(output)
              .find({}, { projection: { __sink: 0 } })
              .toArray();
            return [
              ...(await postgres.sql(differences(documents.map(jsonOf), false))).map(
                (line) => `${output} in MongoDB, ${line}`,
              ),
              ...(await postgres.sql(differences(await searched(output), true))).map(
                (line) => `${output} in search, ${line}`,
              ),
            ];
          }),
        );
        return found.flat();
      };
      const reasons = async () =>
        [...(await lettersOf(sluice, "mongo")), ...(await lettersOf(sluice, "search"))].map(
          ({ failure }) => failure.message,
        );

      await expect.poll(wrong, { interval: 1000 }).toEqual([]);
      await postgres.sql(CHANGES.join("\n"));
      await expect
        .poll(reasons, { interval: 500 })
        .toEqual(Array(6).fill(expect.stringMatching(/"body, photo, .*REPLICA IDENTITY FULL/)));
      await expect.poll(wrong, { interval: 1000 }).toEqual([]);

      for (const output of outputs) {
        const types = Object.fromEntries(Object.keys(COLUMNS).map((name) => [name, { $type: `$${name}` }]));
        const pipeline = [{ $match: { id: 1 } }, { $project: { _id: 0, ...types } }];
        expect(await mongo.db.collection(output).aggregate(pipeline).next()).toEqual({
          ...Object.fromEntries(Object.entries(COLUMNS).map(([name, column]) => [name, column[2]])),
          small: "null",
        });
        // The snapshot's 0 has mapped the field, and as a `long` it would miss 0.75.
        expect(await searched(output, "&q=ratio:%3E0.5")).toHaveLength(2);
      }
    }, 300_000);
  });
});
