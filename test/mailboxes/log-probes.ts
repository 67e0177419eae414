import { expect } from "vitest";
import type {
  Assignment,
  Log,
  LogRecord,
  Membership,
  OutgoingRecord,
  Watermarks,
} from "../../src/mailboxes/log.js";
import { Failure } from "../../src/model/failure.js";

export async function must<T>(result: T | Failure | Promise<T | Failure>): Promise<T> {
  const value = await result;
  if (value instanceof Failure) throw new Error(`${value.code}: ${value.message}`);
  return value;
}

export function records(...values: string[]): OutgoingRecord[] {
  return values.map((value) => ({ key: Buffer.from("key"), value: Buffer.from(value) }));
}

export function numbered(count: number, bytes = 0): string[] {
  return Array.from({ length: count }, (_, index) => String(index).padEnd(bytes, "."));
}

export function valuesOf(list: Iterable<LogRecord>): string[] {
  return Array.from(list, (record) => String(record.value));
}

export async function put(log: Log, topic: string, partition: number, ...values: string[]) {
  const outcome = await log.append(topic, partition, records(...values));
  expect(outcome.failure).toBeUndefined();
  return outcome.offsets;
}

export async function readAll(
  log: Log,
  topic: string,
  partition = 0,
  maxBytes = 1 << 20,
): Promise<LogRecord[]> {
  const all: LogRecord[] = [];
  for (let offset = 0; ;) {
    const batch = await must(log.read(topic, partition, offset, maxBytes));
    if (batch.records.length === 0) return all;
    all.push(...batch.records);
    offset = batch.nextOffset;
  }
}

/** One assignment, and all that it was given. */
export class Tap {
  readonly records: LogRecord[] = [];
  readonly batchSizes: number[] = [];
  readonly outOfRange: { position: number; watermarks: Watermarks }[] = [];
  nextOffset: number | undefined;
  onBatch: (() => void) | undefined;

  constructor(readonly assignment: Assignment) {}

  get values(): string[] {
    return valuesOf(this.records);
  }

  start(offset: number): this {
    this.assignment.start(offset, {
      batch: ({ records, nextOffset }) => {
        this.records.push(...records);
        this.batchSizes.push(records.length);
        this.nextOffset = nextOffset;
        this.onBatch?.();
      },
      outOfRange: (position, watermarks) => this.outOfRange.push({ position, watermarks }),
    });
    return this;
  }
}

/** A group member that keeps every assignment it has had. */
export class Reader {
  readonly taps: Tap[] = [];
  readonly membership: Membership;
  /** Set when a partition came again while its earlier assignment stood. */
  overlapped = false;

  constructor(log: Log, group: string, topic: string) {
    this.membership = log.join(group, topic, (assignment) => {
      this.overlapped ||= this.partitions.includes(assignment.partition);
      this.taps.push(new Tap(assignment));
    });
  }

  get held(): Tap[] {
    return this.taps.filter((tap) => !tap.assignment.signal.aborted);
  }

  get partitions(): number[] {
    return this.held.map((tap) => tap.assignment.partition).sort();
  }

  async tap(partition = 0): Promise<Tap> {
    await expect.poll(() => this.partitions).toContain(partition);
    return this.held.find((tap) => tap.assignment.partition === partition)!;
  }
}
