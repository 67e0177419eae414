import type { Log, LogRecord } from "../../mailboxes/log.js";
import { Failure } from "../../model/failure.js";

const READ_BYTES = 1024 * 1024;

/** The records from `from` up to, not including, `to`, a batch at a time. A Failure is the last item. */
export async function* readRange(
  log: Log,
  topic: string,
  partition: number,
  from: number,
  to: number,
): AsyncGenerator<LogRecord | Failure, void, undefined> {
  for (let offset = from; offset < to;) {
    const batch = await log.read(topic, partition, offset, READ_BYTES);
    if (batch instanceof Failure) return yield batch;
    for (const record of batch.records) {
      if (record.offset >= to) return;
      yield record;
    }
    if (batch.nextOffset <= offset) return;
    offset = batch.nextOffset;
  }
}

/** Undefined when the topic holds no record at that offset. */
export async function readRecord(
  log: Log,
  topic: string,
  partition: number,
  offset: number,
): Promise<LogRecord | undefined | Failure> {
  const batch = await log.read(topic, partition, offset, 1);
  return batch instanceof Failure ? batch : batch.records.find(offset);
}
