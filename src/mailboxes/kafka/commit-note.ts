import PQueue from "p-queue";
import { Failure } from "../../model/failure.js";
import type { LogRecord } from "../log.js";
import { fingerprintOf, matchesFingerprint, type TopicFingerprint } from "../topic-fingerprint.js";
import type { Commit, TopicAdmin } from "./topic-admin.js";

const NOTE_PREFIX = "sluice/1/";
/** Stored with an offset that belongs to an earlier making of the topic. Such an offset counts as none. */
export const REMADE_NOTE = `${NOTE_PREFIX}remade`;

const CONCURRENT_LOOKUPS = 4;

/** What the notes of one join share, so that a thousand partitions do not ask all at once. */
export class NoteLookups {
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

/**
 * The text that goes with each commit of a partition: the topic's fingerprint. kafkajs knows topics by name alone, so
 * a fetch or a late commit can land on one that was made again. The fingerprint is of one delivered record, and is
 * replaced by a later record's only after that record has been found in its place.
 */
export class CommitNote {
  readonly #lookups: NoteLookups;
  readonly #partition: number;
  #inherited = false;
  #kept: TopicFingerprint | undefined;
  #latest: TopicFingerprint | undefined;

  constructor(lookups: NoteLookups, partition: number) {
    this.#lookups = lookups;
    this.#partition = partition;
  }

  get text(): string | null {
    const kept = this.#kept;
    return kept ? `${this.#prefix}${kept.offset}/${kept.timestampMs}.${kept.checksum}` : null;
  }

  /** A commit of this holder replaces the last holder's, and its note. */
  committing(): void {
    this.#inherited = true;
  }

  delivered(record: LogRecord): void {
    this.#latest = fingerprintOf(record);
    this.#kept ??= this.#latest;
  }

  /** False when the partition no longer holds what it did. The first call takes up the last holder's note. */
  async stands(): Promise<boolean | Failure> {
    if (!this.#inherited) {
      const commits = await this.#lookups.inherited();
      if (commits instanceof Failure) return commits;
      if (!this.#inherited) this.#kept = this.#parse(commits[this.#partition]?.note ?? "");
      this.#inherited = true;
    }
    const kept = this.#kept;
    const successor = this.#latest;
    if (!kept) return true;
    const { admin, queue } = this.#lookups;
    const found = await queue.add(() => admin.recordAt(this.#partition, kept.offset));
    if (found instanceof Failure) return found;
    if (found === "unwritten") return false;
    if (found !== "removed" && !matchesFingerprint(found, kept)) return false;
    this.#kept = successor ?? kept;
    return true;
  }

  /** It names the cluster, so that offsets mirrored from another are taken as they are. */
  get #prefix(): string {
    return `${NOTE_PREFIX}${this.#lookups.admin.clusterId}/`;
  }

  #parse(note: string): TopicFingerprint | undefined {
    if (!note.startsWith(this.#prefix)) return undefined;
    const parts = /^(\d+)\/(-?\d+)\.(\d+)$/.exec(note.slice(this.#prefix.length));
    if (!parts) return undefined;
    return { offset: Number(parts[1]), timestampMs: Number(parts[2]), checksum: Number(parts[3]) };
  }
}
