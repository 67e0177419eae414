import { LOG_CLOSED, NO_MEMBERSHIP } from "../../src/mailboxes/log-failures.js";
import type { AppendOutcome, Assignment, Membership } from "../../src/mailboxes/log.js";
import { MemoryLog as PlainLog } from "../../src/mailboxes/memory/memory-log.js";
import type { LogCall, MemoryMember } from "../../src/mailboxes/memory/memory-member.js";
import type { Clock } from "../../src/model/environment.js";
import { Failure, unavailable } from "../../src/model/failure.js";

export { MemoryCluster } from "./memory-cluster.js";
export type { LogCall };

export interface LogFault {
  /** Before the call reaches the cluster. */
  readonly delayMs?: number;
  readonly replyDelayMs?: number;
  /** `refused` is known to have had no effect. The caller cannot tell the two losses apart. */
  readonly fate?: "refused" | "request-lost" | "reply-lost";
}

const INJECTED = unavailable("the cluster did not answer");

function later(clock: Clock, delayMs: number | undefined): Promise<void> {
  return new Promise((resolve) => (delayMs ? clock.after(delayMs, resolve) : clock.defer(resolve)));
}

/**
 * The Log in memory, with a node's faults. Requests travel on the cluster's clock, so they land even when their node
 * has crashed. Replies and deliveries travel on the node's, so stopping that clock freezes the node.
 */
export class MemoryLog extends PlainLog {
  /** Asked once for each call and each fetch. */
  faults: ((call: LogCall) => LogFault | undefined) | undefined;
  crashed = false;

  /** The session times out unnoticed: others get this node's partitions, while it still receives their records. */
  expel(): void {
    for (const member of this.members) this.cluster.unseat(member);
  }

  /** An expelled node finds out: its assignments abort, and it joins again. */
  rejoin(): void {
    for (const member of this.members) this.cluster.seat(member);
  }

  /** Nothing more is answered or delivered. Its groups find out after the session timeout. */
  crash(sessionTimeoutMs = 0): void {
    this.crashed = true;
    for (const member of this.members) this.cluster.fetchers.delete(member);
    this.cluster.environment.clock.after(sessionTimeoutMs, () => this.expel());
  }

  override join(group: string, topic: string, onAssigned: (assignment: Assignment) => void): Membership {
    return this.crashed ? NO_MEMBERSHIP : super.join(group, topic, onAssigned);
  }

  override reaches(member: MemoryMember): boolean {
    return !this.crashed && super.reaches(member);
  }

  override async call<T>(
    call: LogCall,
    effect: () => T,
    fault = this.faults?.(call) ?? {},
  ): Promise<T | Failure> {
    if (this.closed) return LOG_CLOSED;
    if (this.crashed) return new Promise(() => {});
    await later(this.cluster.environment.clock, fault.delayMs);
    const reply = fault.fate === "refused" || fault.fate === "request-lost" ? INJECTED : effect();
    await later(this.environment.clock, fault.replyDelayMs);
    if (this.crashed) return new Promise(() => {});
    return fault.fate ? INJECTED : reply;
  }

  protected override async send(call: LogCall, effect: () => AppendOutcome, records: number) {
    const fault = this.faults?.(call) ?? {};
    const outcome = await this.call(call, effect, fault);
    if (!(outcome instanceof Failure)) return outcome;
    const lost = outcome === INJECTED && fault.fate !== "refused";
    return { offsets: [], failure: outcome, uncertain: lost ? records : 0 };
  }
}
