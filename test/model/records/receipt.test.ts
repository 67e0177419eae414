import { expect, it } from "vitest";
import { parseReceipt, receiptPrefix } from "../../../src/model/records/receipt.js";
import { messageOf } from "../arbitraries.js";

it("reads a receipt back, and refuses a later one", () => {
  const receipt = { store: "a.b-c", log: "x_-9zZ", partition: 3, acceptedAtMs: 1.9e12, lettersFrom: 7 };
  const text = `${receiptPrefix(receipt)}${2 ** 40}`;
  expect(encodeURIComponent(text)).toBe(text);
  expect(parseReceipt(text)).toEqual({ ...receipt, offset: 2 ** 40 });
  expect(messageOf(parseReceipt(`2${text.slice(1)}`))).toContain("format version 2");
});
