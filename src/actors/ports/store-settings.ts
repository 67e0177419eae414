export interface StoreSettings {
  readonly exactlyOnce: boolean;
  readonly markRetentionMs: number;
  readonly mergeMaxAttempts: number;
  /** How long a synchronous request may take in all. */
  readonly requestTimeoutMs: number;
  readonly maxDocumentBytes: number;
  readonly maxDocumentDepth: number;
  /** The documents that one request's answer may hold. */
  readonly maxAnswerBytes: number;
  /** Synchronous operations and reads that are admitted and not yet final. */
  readonly maxQueuedOperations: number;
  readonly maxQueuedBytes: number;
  /** Synchronous operations that wait for one address. */
  readonly maxMailboxOperations: number;
  readonly batchMaxWaitMs: number;
  readonly batchMaxOperations: number;
  readonly batchMaxBytes: number;
  /** The widest that the window of backend calls gets. */
  readonly maxCallsInFlight: number;
  /** An actor retires when it has been idle this long, or sooner when the idle ones outgrow the byte budget. */
  readonly actorIdleMs: number;
  readonly actorCacheBytes: number;
}

const MIB = 1024 * 1024;

export const DEFAULT_STORE_SETTINGS: StoreSettings = {
  exactlyOnce: true,
  markRetentionMs: 7 * 24 * 3600 * 1000,
  mergeMaxAttempts: 3,
  requestTimeoutMs: 10_000,
  maxDocumentBytes: 16 * MIB,
  maxDocumentDepth: 100,
  maxAnswerBytes: 64 * MIB,
  maxQueuedOperations: 20_000,
  maxQueuedBytes: 64 * MIB,
  maxMailboxOperations: 10_000,
  batchMaxWaitMs: 2,
  batchMaxOperations: 500,
  batchMaxBytes: 4 * MIB,
  maxCallsInFlight: 8,
  actorIdleMs: 30_000,
  actorCacheBytes: 12 * MIB,
};
