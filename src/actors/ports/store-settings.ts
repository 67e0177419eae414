const MIB = 1024 * 1024;

export const DEFAULT_STORE_SETTINGS = {
  exactlyOnce: true,
  markRetentionMs: 7 * 24 * 3600 * 1000,
  keyRetentionMs: 24 * 3600 * 1000,
  /** A document keeps this many replays' marks even when their letters are resolved. */
  replayMarksKept: 32,
  mergeMaxAttempts: 3,
  /** How long a synchronous request may take in all. */
  requestTimeoutMs: 10_000,
  maxDocumentBytes: 16 * MIB,
  maxDocumentDepth: 100,
  /** The documents that one request's answer may hold. */
  maxAnswerBytes: 64 * MIB,
  /** Synchronous operations and reads that are admitted and not yet final. */
  maxQueuedOperations: 20_000,
  maxQueuedBytes: 64 * MIB,
  /** Synchronous operations that wait for one address. */
  maxMailboxOperations: 10_000,
  batchMaxWaitMs: 2,
  batchMaxOperations: 500,
  batchMaxBytes: 4 * MIB,
  /** The widest that the window of backend calls gets. */
  maxCallsInFlight: 8,
  /** An actor retires when it has been idle this long, or sooner when the idle ones outgrow the byte budget. */
  actorIdleMs: 30_000,
  actorCacheBytes: 12 * MIB,
};

export type StoreSettings = Readonly<typeof DEFAULT_STORE_SETTINGS>;
