import type { ClientSession, Db, Document as Command, Long, MongoClient, Timestamp } from "mongodb";
import { type Failure, unavailable } from "../../model/failure.js";
import type { Deployment, FreshReads } from "./fresh-reads.js";
import { type ItemError, judgeCommand } from "./mongo-errors.js";
import { withTimeLimit } from "./time-limit.js";

export interface Connection {
  readonly client: MongoClient;
  /** As `client.db`, which works out its options anew each time. */
  readonly database: (name: string) => Db;
  readonly deployment: Deployment;
  readonly freshReads: FreshReads;
  readonly timeoutMs: number;
  /** An error of the driver as one line, with no secret. */
  readonly describe: (error: unknown) => string;
}

export interface Namespace {
  readonly database: string;
  readonly collection: string;
}

export interface WriteReply {
  readonly n: number;
  readonly nModified?: number;
  readonly writeErrors?: readonly ItemError[];
  readonly operationTime?: Timestamp;
}

interface CursorReply {
  readonly cursor: {
    readonly id: Long;
    readonly firstBatch?: Uint8Array[];
    readonly nextBatch?: Uint8Array[];
  };
}

type TakeBatch = (batch: Buffer[], last: boolean) => boolean;

export const DURABLE = { w: "majority", j: true } as const;
export const SIMPLE_COLLATION = { locale: "simple" } as const;

// Documents stay bytes, and nothing that an error quotes from one may make the reply unreadable.
const REPLY_OPTIONS = {
  fieldsAsRaw: { firstBatch: true, nextBatch: true },
  promoteLongs: false,
  bsonRegExp: true,
  enableUtf8Validation: false,
};

const RAW_CURSOR = { raw: true, enableUtf8Validation: false };

/** The commands that serve one call of the Store, on one collection. They go to the primary and share a deadline. */
export class MongoCall {
  readonly connection: Connection;
  readonly database: string;
  readonly collection: string;
  readonly #deadlineMs: number;

  constructor(connection: Connection, { database, collection }: Namespace, timeoutMs = connection.timeoutMs) {
    this.connection = connection;
    this.database = database;
    this.collection = collection;
    this.#deadlineMs = performance.now() + timeoutMs;
  }

  get remainingMs(): number {
    return Math.max(0, Math.ceil(this.#deadlineMs - performance.now()));
  }

  /** Rejects as the driver does, or at the deadline, when the server gives the command up too. */
  async command<Reply>(command: Command, session?: ClientSession): Promise<Reply> {
    const maxTimeMS = this.remainingMs;
    if (maxTimeMS === 0) throw new Error("the call ran out of time");
    const database = this.connection.database(this.database);
    // A getMore inherits the limit of its cursor.
    const limited = "getMore" in command ? command : Object.assign({}, command, { maxTimeMS });
    return (await withTimeLimit(maxTimeMS, (signal) =>
      database.command(limited, { session, signal, ...REPLY_OPTIONS }),
    )) as Reply;
  }

  /**
   * Hands each batch of a cursor to `take`, which says whether it wants more. The bytes are the reply's own. Unless
   * the command has a read concern, it sees every write that was acknowledged before, and none that can be undone.
   */
  async read(command: Command, take: TakeBatch): Promise<Failure | undefined> {
    if (this.connection.deployment === "sharded") return this.#readThroughRouter(command, take);
    let session: ClientSession | undefined;
    try {
      session = this.connection.client.startSession({ causalConsistency: false });
      const open = (readConcern: unknown) =>
        this.command<CursorReply>(Object.assign({}, command, { readConcern }), session);
      let { cursor } = await (command.readConcern
        ? open(command.readConcern)
        : this.connection.freshReads.run(open));
      while (take(batchOf({ cursor }), cursor.id.isZero()) && !cursor.id.isZero()) {
        ({ cursor } = await this.command<CursorReply>(
          { getMore: cursor.id, collection: this.collection },
          session,
        ));
      }
      if (!cursor.id.isZero()) {
        // The server drops an idle cursor by itself, so this may fail.
        await this.command({ killCursors: this.collection, cursors: [cursor.id] }, session).catch(
          () => undefined,
        );
      }
      return undefined;
    } catch (error) {
      return this.failureOf(error);
    } finally {
      await session?.endSession();
    }
  }

  /**
   * A cursor lives on the router that opened it, and a plain command may go to any. Only the driver's own cursor keeps
   * to one. It is not used elsewhere, because it takes no abort signal for a command that is under way.
   */
  async #readThroughRouter(command: Command, take: TakeBatch): Promise<Failure | undefined> {
    const drain = async (readConcern: unknown, signal: AbortSignal): Promise<void> => {
      const cursor = this.connection.client
        .db(this.database)
        .runCursorCommand({ ...command, readConcern, maxTimeMS: Math.max(1, this.remainingMs) }, RAW_CURSOR);
      try {
        while ((await cursor.hasNext()) && !signal.aborted) {
          // Under `raw` the driver's documents are Buffers.
          if (!take(cursor.readBufferedDocuments() as Buffer[], cursor.id?.isZero() ?? true)) break;
        }
      } finally {
        await cursor.close();
      }
    };
    try {
      await withTimeLimit(this.remainingMs, (signal) =>
        command.readConcern
          ? drain(command.readConcern, signal)
          : this.connection.freshReads.run((readConcern) => drain(readConcern, signal)),
      );
      return undefined;
    } catch (error) {
      return this.failureOf(error);
    }
  }

  /** Every match. For queries whose own terms bound the answer. */
  async find(query: Command): Promise<Buffer[] | Failure> {
    const batches: Buffer[][] = [];
    const command = { find: this.collection, batchSize: 1_000_000, ...query };
    return (await this.read(command, (batch) => batches.push(batch) > 0)) ?? batches.flat();
  }

  /** For a command that changes no document, or may safely be repeated. */
  failureOf(error: unknown): Failure {
    const { kind, failure } = judgeCommand(error, this.connection.describe(error), false);
    return kind === "unparsed" ? unavailable(failure.message) : failure;
  }
}

export function batchOf(reply: unknown): Buffer[] {
  const { cursor } = reply as CursorReply;
  // The driver reads into Buffers, and raw documents are slices of them.
  return (cursor.firstBatch ?? cursor.nextBatch ?? []) as Buffer[];
}
