import type { Letter } from "../../actors/dead-letters/dead-letter-reader.js";
import type { StoreLog } from "../../actors/log/store-log.js";
import type { Caller } from "../../actors/ports/store-port.js";
import { readRecord } from "../../actors/topics/read-range.js";
import { type Address, parseAddress } from "../../model/address.js";
import type { Clock } from "../../model/environment.js";
import { Failure, invalid } from "../../model/failure.js";
import { parseReceipt, type Receipt } from "../../model/records/receipt.js";
import { getDocument } from "../documents.js";
import { inTime } from "../in-time.js";
import { logOf, type ServedStore, type Services, storeOf } from "../services.js";
import { findLetters, inEffects, inFeed } from "./after-commit.js";
import { atPartition, inLog, inQueue, inSource, STORE_ADVICE } from "./before-commit.js";
import { type Finding, verdict, type WhyJson } from "./findings.js";

export function parseSubject(text: string): Address | Receipt | Failure {
  if (/^\d+~/.test(text)) return parseReceipt(text);
  const address = parseAddress(text);
  return address instanceof Failure ? invalid(`Give an address or a receipt. ${address.message}`) : address;
}

/** Where the writes to an address are, or the one of a receipt, and what holds them. It changes nothing. */
export async function why(services: Services, text: string, caller: Caller): Promise<WhyJson | Failure> {
  const subject = parseSubject(text);
  if (subject instanceof Failure) return subject;
  const store = storeOf(services, subject.store);
  if (store instanceof Failure) return store;
  const inquiry = new Inquiry(services.environment.clock);
  if ("uri" in subject) {
    const refusal = store.actor.store.check(subject);
    if (refusal) return refusal;
    await ofAddress(services, store, subject, inquiry);
    return verdict(subject.uri, inquiry.findings);
  }
  const log = logOf(services, subject.store);
  if (log instanceof Failure) return log;
  const address = await ofReceipt(services, store, log, subject, inquiry, caller);
  return verdict(address?.uri ?? null, inquiry.findings);
}

class Inquiry {
  readonly findings: Finding[] = [];
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A look that fails or takes too long is a finding too. */
  async look(
    at: Finding["at"],
    subject: string,
    look: (signal: AbortSignal) => Promise<Finding[] | Failure | undefined>,
  ): Promise<void> {
    const found = await inTime(this.#clock, look);
    if (found instanceof Failure) {
      const what = `${subject} could not be read. ${found.message}`;
      const outage = at === "store" && ({ status: "held", advice: STORE_ADVICE } as const);
      this.findings.push({ at, name: subject, status: "unknown", what, ...outage });
    } else this.findings.push(...(found ?? []));
  }

  letters(log: StoreLog, wanted: (letter: Letter) => boolean): Promise<void> {
    return this.look("dead_letter", "Some dead letters", (signal) =>
      findLetters(log, wanted, this.findings, signal),
    );
  }
}

async function ofAddress(
  services: Services,
  store: ServedStore,
  address: Address,
  inquiry: Inquiry,
): Promise<void> {
  const { actor, log } = store;
  const isUnsettled = ({ note, status }: Letter): boolean =>
    (note.uri === address.uri || note.sender === address.uri) &&
    (status === "open" || status === "replaying");
  inquiry.findings.push(...inQueue(actor, address));
  await Promise.all([
    inquiry.look("store", `The Store ${actor.name}`, () => inStore(services, address)),
    log && inquiry.look("partition", "The Log", () => inLog(log, address)),
    ...(log?.sources ?? []).map((source) =>
      inquiry.look("source", `The source ${source.name}`, () => inSource(source, address)),
    ),
    log && inquiry.letters(log, isUnsettled),
    consequences(services, store, address, inquiry),
  ]);
}

async function ofReceipt(
  services: Services,
  store: ServedStore,
  log: StoreLog,
  receipt: Receipt,
  inquiry: Inquiry,
  caller: Caller,
): Promise<Address | undefined> {
  const { partition, offset } = receipt;
  const [outcome, record, partitions] = await Promise.all([
    inTime(services.environment.clock, () => log.receipt(receipt, caller)),
    inTime(services.environment.clock, () =>
      readRecord(log.topics.log, log.topics.writes, partition, offset),
    ),
    log.inspectOwn(),
  ]);
  const say = (status: Finding["status"], what: string, advice?: string): undefined =>
    void inquiry.findings.push({ at: "receipt", name: `${partition}:${offset}`, status, what, advice });
  if (outcome instanceof Failure)
    return say(
      "unknown",
      `What became of the write cannot be told now. ${outcome.message}`,
      "Ask again when that is mended.",
    );
  if (outcome.status === "GONE")
    return say(
      "unknown",
      `What became of the write can no longer be told: ${outcome.reason}.`,
      "Ask about its address.",
    );
  const parsed = record instanceof Failure ? undefined : parseAddress(String(record?.key));
  const address = parsed instanceof Failure ? undefined : parsed;

  if (outcome.status === "DEAD_LETTERED") {
    const isIts = ({ note }: Letter): boolean =>
      note.origin === "log" && note.partition === partition && note.offset === offset;
    await inquiry.letters(log, isIts);
    // Its letter, where that is found, says whether the failure still stands.
    const hasLetter = inquiry.findings.some(({ status }) => status !== "unknown");
    say(hasLetter ? "done" : "failed", `The write was dead-lettered. ${outcome.failure.message}`);
  } else if (outcome.status === "APPLIED") {
    say("done", "The write is applied.");
    if (address) await consequences(services, store, address, inquiry);
  } else {
    const report = partitions.find((each) => each.partition === partition);
    if (!report) return say("unknown", `The Log has no partition ${partition}.`);
    const waiting = `The write is in the Log at offset ${offset}, which its group has not passed.`;
    inquiry.findings.push(atPartition(report, waiting), ...(address ? inQueue(store.actor, address) : []));
  }
  return address;
}

async function consequences(
  { stores, environment }: Services,
  { actor, log }: ServedStore,
  address: Address,
  inquiry: Inquiry,
): Promise<void> {
  for (const { feeds } of stores.values())
    inquiry.findings.push(...feeds.flatMap((feed) => inFeed(feed, address)));
  await inquiry.look("relay", "Its messages and timers", () =>
    inEffects(actor, log?.effects, address, environment.clock),
  );
}

async function inStore(services: Services, address: Address): Promise<Finding[] | Failure> {
  const found = await getDocument(services, address);
  if (found instanceof Failure && found.code !== "NOT_FOUND") return found;
  const what = `The Store ${found instanceof Failure ? "has no such document" : "has the document"}.`;
  return [{ at: "document", name: address.uri, status: "done", what }];
}
