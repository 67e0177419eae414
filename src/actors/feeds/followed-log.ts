import type { Failure } from "../../model/failure.js";
import type { FeedReplay } from "../dead-letters/dead-letter-replayer.js";
import type { Marker } from "../topics/consumed-topic.js";
import type { OutgoingLetter } from "../topics/dead-letter-sender.js";
import type { LogTopics } from "../topics/log-topics.js";
import type { Switchboard } from "../topics/switchboard.js";

/** A feed, as the Store's Log sees it. */
export interface LogFollower {
  readonly name: string;
  /** This process holds that partition of the Log until the signal aborts. */
  assigned(partition: number, signal: AbortSignal): void;
  /** Every record before the marker is resolved. The offset moves on without waiting for the follower. */
  marker(marker: Marker): void;
  readonly replay: FeedReplay;
}

/** The Store's Log, as a feed sees it. */
export interface FollowedLog {
  readonly topics: LogTopics;
  readonly switches: Switchboard;
  readonly ownFailure: Failure | undefined;
  addFollower(follower: LogFollower): void;
  sendDeadLetters(letters: readonly OutgoingLetter[]): Promise<(Failure | undefined)[]>;
}
