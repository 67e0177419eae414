// Callers that repeat a batch until it is settled, and now and then repeat one that was, as after a restart.
import type { Call } from "../checker/history.js";
import { type Caller, type Context, drawWrites, judge, noteSurprise } from "./caller.js";
import { type Answer, isSetback, STORE } from "./line.js";

const RESTART_CHANCE = 0.15;

function transact({ name, line }: Context, mode: string, txid: number, calls: readonly Call[]) {
  const transaction = { source: name, txid, mode };
  return line.post("/v1/write", {
    completion_mode: "WAIT_UNTIL_APPLIED",
    transaction,
    ...line.carrying(calls),
  });
}

function isFinal(answer: Answer | undefined, index: number): boolean {
  const result = answer?.results?.[index];
  return result !== undefined && !result.failure?.retryable;
}

export const strict: Caller = (context) => {
  const { name, random, recorder } = context;
  let txid = 0;
  return async () => {
    const calls = recorder.begin(name, drawWrites(context, ["shared", "churn", "churn"], 4));
    const open = new Set(calls);
    for (txid++; open.size > 0 || random.chance(RESTART_CHANCE); await context.pause()) {
      const answer = await transact(context, "strict", txid, calls);
      calls.forEach((call, index) => {
        const outcome = judge(context, answer, index, call);
        if (!isFinal(answer, index)) return;
        if (open.delete(call)) recorder.end(call, outcome);
        else if (outcome !== call.outcome)
          noteSurprise(context, `a repeat of ${call.id}, once ${call.outcome},`, answer);
      });
    }
  };
};

/** Each try of a txid has new operations, and only those of the last may stay. */
export const opaque: Caller = (context) => {
  const { name, random, keys, recorder } = context;
  let txid = 0;
  return async () => {
    const pool = Array.from({ length: 4 }, () => keys.draw("opaque", random));
    const append = () => ({ key: random.pick(pool), action: "append" as const });
    for (txid++; ; await context.pause()) {
      const calls = recorder.begin(name, Array.from({ length: random.between(1, 3) }, append));
      const answer = await transact(context, "opaque", txid, calls);
      // An earlier try, which an engine began late, can take this one's place.
      const displaced = answer?.results?.some(({ failure }) => failure?.code === "PRECONDITION_FAILED");
      const applied =
        !displaced && calls.every((call, index) => judge(context, answer, index, call) === "acknowledged");
      const stays = applied && !random.chance(RESTART_CHANCE);
      for (const call of calls) recorder.end(call, stays ? "acknowledged" : "refused");
      if (stays) return;
    }
  };
};

export const writer: Caller = (context) => {
  const { name, random, line, recorder } = context;
  let epoch: number | undefined;
  let sequence = 0;

  async function open(): Promise<void> {
    const answer = await line.post("/v1/writers", { writer_id: name, store: STORE });
    if (answer?.status === 200) epoch = answer.epoch;
    else if (!isSetback(answer)) noteSurprise(context, "opening", answer);
  }

  async function publish(calls: readonly Call[]): Promise<void> {
    for (; ; await context.pause()) {
      if (epoch === undefined) await open();
      if (epoch === undefined) continue;
      const answer = await line.post(`/v1/writers/${name}/records`, {
        epoch,
        sequence,
        ...line.carrying(calls),
      });
      if (answer?.status === 200) return;
      // An engine that wakes up may carry out an opening that its caller gave up.
      if (answer?.reason === "fenced" || answer?.reason === "failed") epoch = undefined;
      else if (!isSetback(answer)) noteSurprise(context, `batch ${sequence}`, answer);
    }
  }

  return async () => {
    const calls = recorder.begin(name, drawWrites(context, ["shared", "churn", "logged"], 6), {
      logged: true,
    });
    await publish(calls);
    for (const call of calls) recorder.end(call, "acknowledged");
    if (random.chance(RESTART_CHANCE)) {
      epoch = undefined;
      await publish(calls);
    }
    sequence++;
  };
};
