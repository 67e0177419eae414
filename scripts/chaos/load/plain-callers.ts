// Callers that send each operation once.
import { type Caller, drawWrites, judge } from "./caller.js";
import { idsOf } from "./line.js";

export const synchronous: Caller = (context) => async () => {
  const { name, random, line, recorder } = context;
  const calls = recorder.begin(name, drawWrites(context, ["unmarked", "unmarked", "shared", "churn"], 3));
  const returning = new Set(calls.filter(() => random.chance(0.4)));
  const answer = await line.post("/v1/write", {
    completion_mode: "WAIT_UNTIL_APPLIED",
    ...line.carrying(calls, (call) => returning.has(call)),
  });
  calls.forEach((call, index) => {
    recorder.end(call, judge(context, answer, index, call));
    if (call.outcome === "acknowledged" && returning.has(call)) call.seen = idsOf(answer!.results![index]!);
  });
};

export const reading: Caller = (context) => async () => {
  const { name, random, line, keys, recorder } = context;
  const families = ["unmarked", "churn", "logged"] as const;
  const intents = families.map((family) => ({ key: keys.draw(family, random), action: "read" as const }));
  const calls = recorder.begin(name, intents);
  const answer = await line.post("/v1/read", { uris: calls.map(({ key }) => line.uriOf(key)) });
  calls.forEach((call, index) => {
    const answered = judge(context, answer, index, call) === "acknowledged";
    recorder.end(call, answered ? "acknowledged" : "refused");
    if (answered) call.seen = idsOf(answer!.results![index]!);
  });
};

export const logging: Caller = (context) => async () => {
  const { name, line, recorder } = context;
  const calls = recorder.begin(name, drawWrites(context, ["shared", "churn", "logged"], 6), { logged: true });
  const answer = await line.post("/v1/write", {
    completion_mode: "RETURN_AFTER_ACCEPTED",
    ...line.carrying(calls),
  });
  calls.forEach((call, index) => recorder.end(call, judge(context, answer, index, call)));
};

export const outside: Caller =
  ({ name, random, keys, recorder, backend }) =>
  async () => {
    const key = keys.draw(random.pick(["unmarked", "shared"] as const), random);
    const call = recorder.begin(name, [{ key, action: "append" }])[0]!;
    recorder.end(call, await backend.appendFromOutside(key, call.id));
  };
