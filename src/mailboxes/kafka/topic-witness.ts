import { crc32c } from "@node-rs/crc32";
import PQueue from "p-queue";
import { Failure } from "../../model/failure.js";
import type { LogRecord } from "../log.js";
import type { Commit, TopicAdmin } from "./topic-admin.js";

const NOTE_PREFIX = "sluice/1/";
/** Stored with an offset that belongs to an earlier making of the topic. Such an offset counts as none. */
export const REMADE_NOTE = `${NOTE_PREFIX}remade`;

const CONCURRENT_LOOKUPS = 4;

/** What the witnesses of one generation share, so that a thousand partitions do not ask all at once. */
export class WitnessLookups {
  /** Each partition has at most one in it. */
  readonly queue = new PQueue({ concurrency: CONCURRENT_LOOKUPS });
  readonly #group: string;
  #inherited: Promise<Commit[] | Failure> | undefined;

  constructor(
    readonly admin: TopicAdmin,
    group: string,
  ) {
    this.#group = group;
  }

  /** The commits of the last holders. The broker takes no more from them, so one answer serves all. */
  inherited(): Promise<Commit[] | Failure> {
    return (this.#inherited ??= this.admin.commits(this.#group).then((commits) => {
      if (commits instanceof Failure) this.#inherited = undefined;
      return commits;
    }));
  }
}

interface Sighting {
  readonly offset: number;
  readonly fingerprint: string;
}

/**
 * Tells whether a partition is still the one that was read. kafkajs knows topics by name alone, so a fetch or a late
 * commit can land on one that was made again. The witness is one delivered record: it goes with every commit, and is
 * replaced by a later record only after it has been found in its place.
 */
export class TopicWitness {
  readonly #lookups: WitnessLookups;
  readonly #partition: number;
  #inherited = false;
  #witness: Sighting | undefined;
  #latest: Sighting | undefined;

  constructor(lookups: WitnessLookups, partition: number) {
    this.#lookups = lookups;
    this.#partition = partition;
  }

  /** To store with a commit. */
  get note(): string | null {
    return this.#witness ? `${this.#prefix}${this.#witness.offset}/${this.#witness.fingerprint}` : null;
  }

  /** A commit of this holder replaces the last holder's, and its witness. */
  committing(): void {
    this.#inherited = true;
  }

  delivered(record: LogRecord): void {
    this.#latest = { offset: record.offset, fingerprint: fingerprintOf(record) };
    this.#witness ??= this.#latest;
  }

  /** False when the partition no longer holds what it did. The first call takes up the last holder's witness. */
  async stands(): Promise<boolean | Failure> {
    if (!this.#inherited) {
      const commits = await this.#lookups.inherited();
      if (commits instanceof Failure) return commits;
      if (!this.#inherited) this.#witness = this.#parse(commits[this.#partition]?.note ?? "");
      this.#inherited = true;
    }
    const witness = this.#witness;
    const successor = this.#latest;
    if (!witness) return true;
    const { admin, queue } = this.#lookups;
    const found = await queue.add(() => admin.recordAt(this.#partition, witness.offset));
    if (found instanceof Failure) return found;
    if (found === "unwritten") return false;
    if (found !== "removed" && fingerprintOf(found) !== witness.fingerprint) return false;
    this.#witness = successor ?? witness;
    return true;
  }

  /** It names the cluster, so that offsets mirrored from another are taken as they are. */
  get #prefix(): string {
    return `${NOTE_PREFIX}${this.#lookups.admin.clusterId}/`;
  }

  #parse(note: string): Sighting | undefined {
    if (!note.startsWith(this.#prefix)) return undefined;
    const [, offset, fingerprint] = /^(\d+)\/(.+)$/.exec(note.slice(this.#prefix.length)) ?? [];
    return fingerprint === undefined ? undefined : { offset: Number(offset), fingerprint };
  }
}

function fingerprintOf({ timestampMs, key, value }: LogRecord): string {
  return `${timestampMs}.${crc32c(value ?? "", crc32c(key ?? ""))}`;
}
