import { expect, test } from "vitest";
import { answerAt, withAnswers } from "../../../src/actors/keys/binding.js";

const unanswered = { operations: 1, answered: 0, answers: [], prefixes: [], document_bytes: 0 };

test("a kept answer says whether its document's _id was the program's own, which gRPC needs", () => {
  const document = Buffer.from([5, 0, 0, 0, 0]);
  for (const result of [
    { status: "APPLIED", document },
    { status: "APPLIED", document, addedId: true },
  ]) {
    const stored = JSON.parse(JSON.stringify(withAnswers(unanswered, new Map([[0, result]]))));
    expect(answerAt(stored, 0)).toEqual(result);
  }
});
