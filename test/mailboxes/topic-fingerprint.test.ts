import { expect, it } from "vitest";
import { NO_HEADERS } from "../../src/mailboxes/record-fields.js";
import { fingerprintOf, matchesFingerprint } from "../../src/mailboxes/topic-fingerprint.js";

const record = (value: string, timestampMs = 7) => ({
  offset: 3,
  timestampMs,
  key: Buffer.from("1234"),
  value: Buffer.from(value),
  headers: NO_HEADERS,
});

it("keeps the size and the checksum that rows and commits have stored", () => {
  // The CRC-32C of "123456789" is the algorithm's published check value.
  expect(fingerprintOf(record("56789"))).toEqual({
    offset: 3,
    timestampMs: 7,
    bytes: 9,
    checksum: 0xe3069283,
  });
});

it.each([
  ["the same record", record("56789"), true, true],
  ["another time", record("56789", 8), false, false],
  ["another size", record("5678"), false, false],
  ["other bytes of the same size", record("98765"), true, false],
])("judges %s by what a row and a commit each keep", (_, found, byRow, byCommit) => {
  const { bytes, checksum, ...place } = fingerprintOf(record("56789"));
  expect(matchesFingerprint(found, { ...place, bytes })).toBe(byRow);
  expect(matchesFingerprint(found, { ...place, checksum })).toBe(byCommit);
});
