import { createRequire } from "node:module";
import type { Socket } from "node:net";
import type { Logger, SASLOptions } from "kafkajs";

// kafkajs supplies the connections, SASL and the requests. Its producer and consumer are not used: docs/kafka.md
// lists what they get wrong. These modules are below its public API, so package.json pins its version.

export interface Encoder {
  writeInt8(value: number): Encoder;
  writeInt16(value: number): Encoder;
  writeInt32(value: number): Encoder;
  writeInt64(value: number): Encoder;
  writeUVarInt(value: number): Encoder;
  writeString(value: string | null): Encoder;
  writeUVarIntString(value: string): Encoder;
  writeBytes(value: Buffer): Encoder;
  writeBuffer(value: Buffer): Encoder;
}

export interface Decoder {
  readInt16(): number;
  readInt32(): number;
  readInt64(): bigint;
  readUVarInt(): number;
  readBytes(length: number): Buffer;
  forward(length: number): void;
}

/** A request, and how to read its reply. */
export interface Exchange<Reply> {
  readonly request: { apiKey: number; apiVersion: number; apiName: string; encode(): Promise<Encoder> };
  readonly response: {
    decode(bytes: Buffer): Reply | Promise<Reply>;
    parse(reply: Reply): Reply | Promise<Reply>;
  };
}

export type ApiVersions = Record<number, { readonly maxVersion: number } | undefined>;

export interface Connection {
  readonly requestQueue: { readonly pending: unknown[]; scheduleCheckPendingRequests(): void };
  connect(): Promise<unknown>;
  setVersions(versions: ApiVersions): void;
  setSupportAuthenticationProtocol(supported: boolean): void;
  authenticate(): Promise<void>;
  send<Reply>(exchange: Exchange<Reply>): Promise<Reply>;
}

interface ConnectionOptions {
  host: string;
  port: number;
  clientId: string;
  logger: Logger;
  sasl: SASLOptions | undefined;
  socketFactory(options: { onConnect: () => void }): Socket;
  connectionTimeout: number;
  enforceRequestTimeout: boolean;
}

interface Member {
  groupId: string;
  memberId: string;
}
type ByPartition<T> = { topic: string; partitions: ({ partition: number } & T)[] }[];
type Api<Request, Reply = unknown> = { request: Request; reply: Reply };

/** The requests of kafkajs that are used, with the fields that are. A reply with an error code is thrown. */
export interface Apis {
  ApiVersions: Api<undefined, { apiVersions: { apiKey: number; maxVersion: number }[] }>;
  CreateTopics: Api<{
    topics: { topic: string; numPartitions: number; replicationFactor: number }[];
    timeout: number;
  }>;
  DescribeConfigs: Api<
    { resources: { type: number; name: string; configNames: string[] }[] },
    { resources: { configEntries: { configName: string; configValue: string }[] }[] }
  >;
  GroupCoordinator: Api<{ groupId: string }, { coordinator: { host: string; port: number } }>;
  Heartbeat: Api<Member & { groupGenerationId: number }>;
  InitProducerId: Api<{ transactionalId: null }, { producerId: string; producerEpoch: number }>;
  JoinGroup: Api<
    Member & {
      sessionTimeout: number;
      rebalanceTimeout: number;
      protocolType: string;
      groupProtocols: { name: string; metadata: Buffer }[];
    },
    { generationId: number; memberId: string; members: { memberId: string; memberMetadata: Buffer }[] }
  >;
  LeaveGroup: Api<Member>;
  ListOffsets: Api<
    { isolationLevel: number; topics: ByPartition<{ timestamp: number }> },
    { responses: ByPartition<{ offset: string }> }
  >;
  OffsetCommit: Api<
    Member & { groupGenerationId: number; topics: ByPartition<{ offset: number; metadata: string }> }
  >;
  OffsetFetch: Api<
    { groupId: string; topics: ByPartition<unknown> },
    { responses: ByPartition<{ offset: string; metadata: string | null }> }
  >;
  SyncGroup: Api<
    Member & { generationId: number; groupAssignment: { memberId: string; memberAssignment: Buffer }[] },
    { memberAssignment: Buffer }
  >;
}

const load = (path: string): unknown => createRequire(import.meta.url)(`kafkajs/src/${path}`);

export const Connection = load("network/connection") as new (options: ConnectionOptions) => Connection;
export const Encoder = load("protocol/encoder") as new (initialBytes?: number) => Encoder;
export const Decoder = load("protocol/decoder") as new (bytes: Buffer) => Decoder;
export const API_KEYS = load("protocol/requests/apiKeys") as Record<
  keyof Apis | "Produce" | "Fetch" | "Metadata",
  number
>;
export const { createErrorFromCode } = load("protocol/error") as {
  createErrorFromCode: (code: number) => Error;
};
export const produceResponse = load("protocol/requests/produce/v7/response") as Exchange<{
  topics: { partitions: { baseOffset: string }[] }[];
}>["response"];

const { requests, lookup } = load("protocol/requests") as {
  requests: Record<keyof Apis, unknown>;
  lookup: (versions: ApiVersions) => (key: number, definition: unknown) => (fields: unknown) => unknown;
};

/** The request in the latest version that both sides know. */
export function exchangeFor<Name extends keyof Apis>(
  versions: ApiVersions,
  name: Name,
  fields: Apis[Name]["request"],
): Exchange<Apis[Name]["reply"]> {
  return lookup(versions)(API_KEYS[name], requests[name])(fields) as Exchange<Apis[Name]["reply"]>;
}
