import { expect, test } from "vitest";
import { suggestion } from "../../src/model/spelling.js";

const CHOICES = ["sasl", "port", "topic", "request_timeout"];
const ALL = " The choices are: sasl, port, topic, request_timeout.";

test.each([
  ["prot", ' Did you mean "port"?'],
  ["topics", ' Did you mean "topic"?'],
  ["SASL", ' Did you mean "sasl"?'],
  ["requestTimeoutMs", ' Did you mean "request_timeout"?'],
  ["start", ALL],
  ["path", ALL],
  ["", ALL],
])("%j gets%s", (given, advice) => expect(suggestion(given, CHOICES)).toBe(advice));

test("with no choices there is nothing to say", () => expect(suggestion("a", [])).toBe(""));
