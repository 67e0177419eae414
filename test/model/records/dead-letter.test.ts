import { expect, it } from "vitest";
import { parseNote } from "../../../src/model/records/dead-letter.js";
import { messageOf } from "../arbitraries.js";

it.each([
  ['{"version":3}', "format version 3"],
  ['{"version":1,"id":"a"}', "damaged at `origin`"],
  ["[]", "no format version"],
  ["{", "not JSON"],
])("refuses the dead letter's header %s", (text, cause) => {
  expect(messageOf(parseNote(Buffer.from(text)))).toContain(cause);
});
