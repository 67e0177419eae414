import type { Caller } from "../actors/ports/store-port.js";
import type { StoreActor } from "../actors/store/store-actor.js";
import type { Address } from "../model/address.js";
import { validateBson } from "../model/codec/bson-validator.js";
import { copyOf } from "../model/codec/byte-writer.js";
import { documentFromJsonInSteps } from "../model/codec/json-reader.js";
import { preparePut } from "../model/document-rules.js";
import type { Document } from "../model/document.js";
import { Failure } from "../model/failure.js";
import type { Operation, ReadResult, Result } from "../model/operation.js";
import type { Encoding } from "../model/wire/request-context.js";
import { holdParsed, paced } from "./paced-coding.js";
import { type Services, storeOf } from "./services.js";
import { type Sender, write } from "./write.js";

// One document at a time. With no neighbours to succeed, its failure is that of the whole request.

export async function getDocument(
  services: Services,
  address: Address,
  caller?: Caller,
): Promise<Document | Failure> {
  const actor = actorOf(services, address);
  if (actor instanceof Failure) return actor;
  const [result] = (await actor.read([address], caller?.memory)) as [ReadResult];
  services.metrics.reads.count(address.store, result);
  if (result.status === "NOT_FOUND")
    return new Failure("NOT_FOUND", `There is no document at ${address.uri}.`);
  return result.status === "FAILED" ? result.failure : result.document;
}

export async function putDocument(
  services: Services,
  address: Address,
  { bytes, encoding }: { bytes: Buffer; encoding: Encoding },
  sender: Sender,
): Promise<Result | Failure> {
  const actor = actorOf(services, address);
  if (actor instanceof Failure) return actor;
  const { rules } = actor;
  const parsing =
    encoding === "json"
      ? paced(services, bytes.length, documentFromJsonInSteps(bytes, rules))
      : (validateBson(bytes, rules.dialect, rules.maxDepth) ?? copyOf(bytes, 0, bytes.length));
  // With no wait, a small Put cannot be passed by a later request of its connection.
  const parsed = parsing instanceof Promise ? await parsing : parsing;
  const document = parsed instanceof Failure ? parsed : preparePut(parsed, address.key, rules);
  if (document instanceof Failure) return document;
  const refusal = holdParsed(sender.caller, bytes.length + document.length);
  return (
    refusal ?? writeOne(services, { action: "upsert", address, document, returnDocument: false }, sender)
  );
}

export async function deleteDocument(
  services: Services,
  address: Address,
  sender: Sender,
): Promise<Result | Failure> {
  const actor = actorOf(services, address);
  if (actor instanceof Failure) return actor;
  return writeOne(services, { action: "delete", address, returnDocument: false }, sender);
}

function actorOf(services: Services, address: Address): StoreActor | Failure {
  const store = storeOf(services, address.store);
  return store instanceof Failure ? store : (store.actor.store.check(address) ?? store.actor);
}

async function writeOne(services: Services, operation: Operation, sender: Sender): Promise<Result | Failure> {
  const results = await write(
    services,
    { mode: "WAIT_UNTIL_APPLIED", transaction: undefined, operations: [operation] },
    sender,
  );
  if (results instanceof Failure) return results;
  const [result] = results as [Result];
  return "failure" in result ? result.failure : result;
}
