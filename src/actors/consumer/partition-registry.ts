// A mark says up to which offset of a partition a document has been changed, which means something only while the
// offsets go on naming the same records. So the Store keeps a row for each partition that has been read. It names the
// marks of the present generation, and says when the partition has stopped because its offsets cannot be trusted.
// An operator resumes it through the same row, from any process.

import { z } from "zod";
import type { Watermarks } from "../../mailboxes/log.js";
import { Failure } from "../../model/failure.js";
import { RowTable } from "../../storage/row-table.js";
import type { Rows, Version } from "../../storage/store.js";
import { digestOf } from "../topics/digest.js";

const ROWS_PER_PAGE = 100;

const offset = z.int().nonnegative();

const stopSchema = z.object({
  cause: z.enum(["no_committed_offset", "offsets_lost", "past_the_end", "other_records", "another_group"]),
  message: z.string(),
});

/** Why a partition cannot go on without an operator's decision. */
export type Stop = z.infer<typeof stopSchema>;

const witnessSchema = z.object({ offset, timestamp_ms: z.number(), bytes: z.number() });

/** Enough of a record that was read to tell whether its offset still holds it. */
export type Witness = z.infer<typeof witnessSchema>;

const registrationSchema = z.object({
  generation: z.int().positive(),
  /** Names the generation's marks. It is random, so that not even a lost row can bring an old name back. */
  source: z.string(),
  since_ms: z.number(),
  /** Records below this offset may have been passed over unread. */
  read_from: offset,
  witness: witnessSchema.optional(),
  stop: stopSchema.optional(),
  /** An operator's order, for whichever process holds the partition. */
  resume_at: offset.optional(),
});

export type Registration = z.infer<typeof registrationSchema>;

export interface Registered {
  readonly registration: Registration;
  readonly version: Version;
}

/** What stands against going on at `position`, in a partition that has been read before. */
export function stopAt(position: number | undefined, { start, end }: Watermarks): Stop | undefined {
  if (position === undefined) return NO_COMMITTED_OFFSET;
  if (position < start) {
    return {
      cause: "offsets_lost",
      message:
        `Offsets ${position} to ${start - 1} were removed from the topic before they were read. ` +
        `To go on without them, resume at offset ${start}.`,
    };
  }
  if (position <= end) return undefined;
  return {
    cause: "past_the_end",
    message:
      `The partition ends at offset ${end}, but was read up to ${position}, so the topic was made again or ` +
      "cut short. Its new records would look old: resume with a new generation.",
  };
}

export const NO_COMMITTED_OFFSET: Stop = {
  cause: "no_committed_offset",
  message:
    "The partition has been read before, but its group has no committed offset. If the topic was made again, " +
    "resume with a new generation. If only the group's offsets were lost, resume at an offset.",
};

interface Place {
  readonly cluster: string;
  readonly group: string;
  readonly topic: string;
  readonly partition: number;
}

/** The row in which the Store keeps one partition's generation, and whether it has stopped. */
export class PartitionRegistry {
  readonly place: Place;
  readonly key: string;
  readonly #rows: Rows;
  readonly #table: RowTable<Registration>;
  readonly #prefix: string;
  readonly #label: string;

  constructor(rows: Rows, place: Place) {
    const { cluster, group, topic, partition } = place;
    this.place = place;
    this.#rows = rows;
    this.#table = new RowTable(rows, {
      table: "partitions",
      name: "The row",
      schemas: { 1: registrationSchema, 2: registrationSchema },
      versionFor: ({ stop }) => (stop?.cause === "another_group" ? 2 : 1),
    });
    this.#prefix = `${topic}/${partition}/`;
    this.key = this.#prefix + digestOf([cluster, group], 16);
    // Every marked document holds this name, so it is kept short.
    this.#label = `${topic.slice(0, 24)}/${partition}`;
  }

  ofGroup(group: string): PartitionRegistry {
    return new PartitionRegistry(this.#rows, { ...this.place, group });
  }

  /** By key, the rows of this partition of every topic of this name, whatever their cluster and group. */
  async ofAllGroups(): Promise<Map<string, Registered> | Failure> {
    const all = new Map<string, Registered>();
    for await (const page of this.#table.list(this.#prefix, ROWS_PER_PAGE)) {
      if (page instanceof Failure) return page;
      for (const { key, state, version } of page) {
        if (state instanceof Failure) return state;
        all.set(key, { registration: state, version });
      }
    }
    return all;
  }

  markName(random: Buffer): string {
    return `${this.#label}#${random.toString("base64url")}`;
  }

  async read(): Promise<Registered | undefined | Failure> {
    const row = await this.#table.read(this.key, `The row of ${this.#label}`);
    return !row || row instanceof Failure ? row : { registration: row.state, version: row.version };
  }

  /** Gives false when someone else has changed the row. */
  async write(registration: Registration, over: Registered | undefined): Promise<boolean | Failure> {
    const outcome = await this.#table.write(this.key, registration, over);
    return "failure" in outcome ? outcome.failure : outcome.kind === "committed";
  }
}
