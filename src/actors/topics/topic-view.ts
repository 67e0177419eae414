import type { Log, TopicInfo, Watermarks } from "../../mailboxes/log.js";
import { Failure } from "../../model/failure.js";

/**
 * Lets concurrent callers share one call. Whoever asks while a call is under way gets the next one, so no answer
 * is older than its question.
 */
export function shared<T>(call: () => Promise<T>): () => Promise<T> {
  let current: Promise<T> | undefined;
  let next: Promise<T> | undefined;
  const start = (): Promise<T> => {
    next = undefined;
    current = call().finally(() => (current = undefined));
    return current;
  };
  return () => next ?? (current ? (next = current.then(start, start)) : start());
}

/** Asks the Log about one topic and group. Each answer covers every partition, so all who wait share it. */
export class TopicView {
  readonly describe: () => Promise<TopicInfo | Failure>;
  readonly watermarks: () => Promise<Watermarks[] | Failure>;
  readonly committed: () => Promise<(number | undefined)[] | Failure>;
  /** The last answers, for reports that cannot wait. */
  lastWatermarks: readonly Watermarks[] = [];
  lastCommitted: readonly (number | undefined)[] = [];

  constructor(log: Log, topic: string, group: string) {
    this.describe = shared(() => log.describe(topic));
    this.watermarks = shared(async () => {
      const watermarks = await log.watermarks(topic);
      if (!(watermarks instanceof Failure)) this.lastWatermarks = watermarks;
      return watermarks;
    });
    this.committed = shared(async () => {
      const committed = await log.committed(group, topic);
      if (!(committed instanceof Failure)) this.lastCommitted = committed;
      return committed;
    });
  }
}
