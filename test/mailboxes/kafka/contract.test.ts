import { afterAll } from "vitest";
import { openKafkaLog } from "../../support/drivers.js";
import { testEnvironment } from "../../support/environment.js";
import { deleteRecords, dropTopics } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { PATIENT } from "./kafka-fixture.js";
import { logContract, type LogUnderTest } from "../log-contract.js";
import { must } from "../log-probes.js";

describeOn(["kafka"], "the Kafka Log keeps the contract", () => {
  const { brokers } = servers.kafka;
  const subject: LogUnderTest = {
    prefix: uniqueName("contract"),
    open: () => must(openKafkaLog({ brokers, ...PATIENT }, testEnvironment())),
    truncate: (_, topic, offset) => deleteRecords(brokers, topic, offset),
  };
  afterAll(() => dropTopics(brokers, subject.prefix));

  logContract(subject);
});
