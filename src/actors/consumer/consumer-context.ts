import type { Environment } from "../../model/environment.js";
import type { DeadLetterSender } from "../topics/dead-letter-sender.js";
import type { LogSettings } from "../ports/log-settings.js";
import type { StorePort } from "../ports/store-port.js";
import type { Life } from "../supervision/life.js";
import type { ConsumedTopic } from "../topics/consumed-topic.js";
import type { Definitions } from "./definitions.js";
import type { IngestWindow } from "./ingest-window.js";
import type { LogCounters } from "./partition-report.js";
import type { Switch } from "../topics/switchboard.js";
import type { TopicView } from "../topics/topic-view.js";

/** What the partition consumers of one topic share. */
export interface ConsumerContext {
  /** A reload replaces this and `definitions` together. A tenure keeps those that it began with. */
  consumed: ConsumedTopic;
  /** Of a source whose records leave marks. The Store's own Log needs none, since its keys are the addresses. */
  definitions: Definitions | undefined;
  /** Of a source. The Store's own Log cannot be paused. */
  readonly switch: Switch | undefined;
  /** The groups under which this process reads a topic of that name into the Store, its own included. */
  groupsOnTopic(): string[];
  readonly view: TopicView;
  readonly store: StorePort;
  readonly deadLetters: DeadLetterSender;
  readonly window: IngestWindow;
  readonly settings: LogSettings;
  readonly counters: LogCounters;
  readonly environment: Environment;
}

/** The same, for one life of one partition consumer. */
export type LiveContext = ConsumerContext & { readonly environment: Life };
