import type { Environment } from "../../model/environment.js";
import type { DeadLetterSender } from "../dead-letters/dead-letter-sender.js";
import type { LogSettings } from "../log-settings.js";
import type { StorePort } from "../store-port.js";
import type { ConsumedTopic } from "./consumed-topic.js";
import type { IngestWindow } from "./ingest-window.js";
import type { LogCounters } from "./partition-report.js";
import type { TopicView } from "./topic-view.js";

/** What the partition consumers of one topic share. */
export interface ConsumerContext {
  readonly consumed: ConsumedTopic;
  readonly view: TopicView;
  readonly store: StorePort;
  readonly deadLetters: DeadLetterSender;
  readonly window: IngestWindow;
  readonly settings: LogSettings;
  readonly counters: LogCounters;
  readonly environment: Environment;
}
