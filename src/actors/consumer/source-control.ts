import { within } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { PartitionReport } from "./partition-report.js";
import { Rests } from "./rests.js";
import type { TopicConsumer } from "./topic-consumer.js";
import type { Setting, Switch } from "../topics/switchboard.js";
import { Vigil } from "../topics/vigil.js";

/** Long enough for every process to read the switch, and for ordinary work in flight to end. */
const REST_WAIT_MS = 5000;
const INSPECT_WAIT_MS = 1000;

export interface SourceReport {
  /** Undefined while the Store has never answered. */
  readonly setting: Setting | undefined;
  /** It is paused, and no partition has anything in flight. */
  readonly resting: boolean;
  readonly partitions: readonly PartitionReport[];
}

/** What an operator can do with one source. It goes through the Store, and so works from any process. */
export class SourceControl {
  readonly name: string;
  readonly consumer: TopicConsumer;
  readonly switch: Switch;
  /** The one path that its records write to, where the configuration tells. */
  path: string | undefined;
  readonly #rests: Rests;

  constructor(consumer: TopicConsumer, own: Switch, path: string | undefined) {
    const { consumed, store } = consumer.context;
    this.name = consumed.name;
    this.consumer = consumer;
    this.switch = own;
    this.path = path;
    this.#rests = new Rests(store.store.rows, consumed.name);
  }

  pause(): Promise<Setting | Failure> {
    return this.switch.pause(this.consumer.context.environment.clock.nowMs());
  }

  /** False when some partition has not come to rest under that pause in time, perhaps because nobody holds it. */
  async untilResting(paused: Setting): Promise<boolean> {
    const { clock } = this.consumer.context.environment;
    const ended = new AbortController();
    let resting = false;
    const vigil = new Vigil(clock, ended.signal).until("rest", () => this.#restsUnder(paused));
    await within(
      clock,
      REST_WAIT_MS,
      vigil.then((seen) => (resting = seen)),
    );
    ended.abort();
    return resting;
  }

  async inspect(): Promise<SourceReport> {
    let resting = false;
    const look = async (): Promise<void> => {
      const setting = await this.switch.read();
      if (!(setting instanceof Failure) && this.switch.paused)
        resting = (await this.#restsUnder(setting)) === true;
    };
    const [partitions] = await Promise.all([
      this.consumer.inspect(),
      within(this.consumer.context.environment.clock, INSPECT_WAIT_MS, look()),
    ]);
    return { setting: this.switch.known, resting, partitions };
  }

  async #restsUnder({ edition }: Setting): Promise<boolean | Failure> {
    const watermarks = await this.consumer.context.view.watermarks();
    return watermarks instanceof Failure ? watermarks : this.#rests.all(watermarks.length, edition);
  }
}
