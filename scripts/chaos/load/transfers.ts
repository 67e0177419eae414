import { setTimeout as delay } from "node:timers/promises";
import type { SeededRandom } from "../../../test/fakes/seeded-random.js";
import type { Transfer } from "../checker/history.js";
import { TOPICS } from "../servers/kafka-cluster.js";
import { Line, type LineOptions, outcomeOf, STORE } from "./line.js";

/** The keys of accounts start with this, and those of no other document do. */
export const ACCOUNT_PREFIX = "account-";
export const TIMER_MS = 1500;

const CALLERS = 2;
const REST_MS = 400;
const LIVE_ACCOUNTS = 3;
/** Accounts retire, so that none gathers too many timers while the workers are down. */
const TRANSFERS_PER_ACCOUNT = 30;

/** Adds an entry to the account's list, and emits it. */
const entering = (body: string): string => `return function(c, i, ctx)
  c = c or { ids = json.array() }
  local function enter(kind, id, amount)
    local entry = string.format("%s %s %d", kind, id, amount)
    c.ids[#c.ids + 1] = entry
    ctx.emit("${TOPICS.output}", { key = ctx.key, value = { entry = entry, time = ctx.time } })
  end
  ${body}
  return c
end`;

export const TRANSFER_FILES = {
  "programs/debit.lua": entering(`enter("debit", i.id, -i.amount)
  ctx.send{ uri = i.to, program = "credit", document = i, on_failure = "refund" }
  ctx.set_timer(i.id, ctx.time + ${TIMER_MS}, "ring", { kind = "due", id = i.id })
  ctx.set_timer("idle", ctx.time + ${TIMER_MS}, "ring", { kind = "idle", id = i.id })`),
  "programs/credit.lua": entering(`enter("credit", i.id, i.amount)
  if i.bounces then ctx.refuse("closed") end`),
  "programs/refund.lua": entering(`enter("refund", i.document.id, i.document.amount)`),
  "programs/ring.lua": entering(`enter(i.kind, i.id, 0)`),
};

/** Moves money between accounts by messages. Each debit also sets a timer of its own, and replaces the account's `idle`. */
export class Transfers implements AsyncDisposable {
  readonly transfers: Transfer[] = [];
  readonly surprises: string[] = [];
  readonly #options: LineOptions;
  readonly #random: SeededRandom;
  readonly #running: Promise<void>[];
  #stopped = false;

  constructor(options: LineOptions, random: SeededRandom) {
    this.#options = options;
    this.#random = random;
    this.#running = Array.from({ length: CALLERS }, async () => {
      const line = new Line(options, random);
      for (; !this.#stopped; await delay(random.between(0, 2 * REST_MS))) await this.#transfer(line);
    });
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all(this.#running);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async #transfer(line: Line): Promise<void> {
    const random = this.#random;
    const oldest = Math.floor(this.transfers.length / TRANSFERS_PER_ACCOUNT);
    const account = (): string => ACCOUNT_PREFIX + (oldest + random.between(0, LIVE_ACCOUNTS - 1));
    const uriOf = (key: string): string =>
      `sink://${STORE}/${this.#options.backend.pathOf("plain")}/s:${key}`;
    const [id, from, to] = [`t${this.transfers.length}`, account(), account()];
    const [bounces, logged] = [random.chance(0.2), random.chance(0.5)];
    const transfer: Transfer = { id, from, to, bounces, outcome: "unknown" };
    this.transfers.push(transfer);
    const document = { id, to: uriOf(to), amount: random.between(1, 100), bounces };
    const answer = await line.post("/v1/write", {
      completion_mode: logged ? "RETURN_AFTER_ACCEPTED" : "WAIT_UNTIL_APPLIED",
      operations: [{ uri: uriOf(from), action: "merge", program: "debit", document }],
    });
    const outcome = outcomeOf(answer, 0, { action: "append", logged });
    if (outcome) transfer.outcome = outcome;
    else this.surprises.push(`the transfer ${id} was answered ${JSON.stringify(answer)}`);
  }
}
