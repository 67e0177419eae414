import { expect, it } from "vitest";
import { graceMs } from "../../../src/service/wiring/feeds.js";

it.each([
  [{ driver: "opensearch" }, 180_000],
  [{ driver: "opensearch", request_timeout: 30_000, refresh_timeout: 60_000 }, 180_000],
  [{ driver: "elasticsearch", request_timeout: 40_000 }, 200_000],
  [{ driver: "mongodb" }, 60_000],
  [{ driver: "mongodb", timeout: 45_000 }, 90_000],
  [{ driver: "embedded" }, 60_000],
])("a feed's grace outlasts a commit on %j", (storage, expected) => {
  expect(graceMs(storage as never)).toBe(expected);
});
