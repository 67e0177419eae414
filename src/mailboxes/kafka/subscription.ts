import type { Assignment } from "../log.js";
import type { KafkaCalls } from "./kafka-calls.js";
import type { KafkaContext } from "./kafka-client.js";
import type { TopicAdmin } from "./topic-admin.js";

/** One `Log.join`: what a group member, its sessions and their fetchers all share. */
export interface Subscription extends KafkaContext {
  readonly calls: KafkaCalls;
  readonly admin: TopicAdmin;
  readonly group: string;
  readonly topic: string;
  readonly onAssigned: (assignment: Assignment) => void;
  nextEpoch(): number;
}
