// The package's entry point. Nothing that it reaches may import server code.
/// <reference types="node" preserve="true" />
export { Binary, Decimal128, ObjectId } from "bson";
export type { Failure, FailureCode } from "../model/failure.js";
export type { Action, CompletionMode } from "../model/operation.js";
export type { Encoding } from "../model/wire/request-context.js";
export type { CallOptions, ClientOptions, RetryOptions } from "./connection.js";
export type { Change, Dataset, Entry, MergeOptions } from "./dataset.js";
export { BatchError, SluiceError } from "./errors.js";
export type { KeyInput } from "./keys.js";
export type { QueryOptions, QueryPage, Scanned, ScanOptions } from "./listing-calls.js";
export type { PreparedOperation, ProgramInput } from "./prepared-operation.js";
export type { OffsetRange, Published } from "./published.js";
export type { ReadResult, ReceiptStatus, WriteResult } from "./results.js";
export { SluiceClient } from "./sluice-client.js";
export type { TransactionInput, WriteOptions } from "./write-call.js";
export type { Writer, WriterOptions } from "./writer.js";
