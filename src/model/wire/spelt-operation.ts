import { parseAddress } from "../address.js";
import { documentToBson } from "../codec/bson-export.js";
import { toPlainJson } from "../codec/plain-json.js";
import { prepareMergeInput, preparePut } from "../document-rules.js";
import type { Dialect, Document } from "../document.js";
import type { SpeltOperation } from "../effects.js";
import { Failure, invalid } from "../failure.js";
import { ACTIONS, type Operation, type Program } from "../operation.js";
import { quote } from "../quote.js";
import { oneOf } from "./envelope.js";
import type { RequestContext, Target } from "./request-context.js";

const EMPTY: Document = Buffer.from([5, 0, 0, 0, 0]);

export interface SpellingContext extends Pick<RequestContext, "program"> {
  /** The Store, or why nothing can be sent there. */
  target(store: string): Target | Failure;
}

export function configuredProgram(name: string, context: Pick<RequestContext, "program">): Program | Failure {
  return (
    context.program(name) ??
    invalid(`there is no program ${quote(name)} in the configured folder of programs`)
  );
}

/** A document as a Store of the other dialect holds it. */
function inDialect(document: Document, from: Dialect, to: Dialect): Document | Failure {
  if (from === to) return document;
  return to === "json" ? toPlainJson(document) : documentToBson(document, from);
}

/** Checks what Lua has given to a `send`, as a write's operation is checked. `dialect` is that of its document. */
export function operationOf(
  spelt: SpeltOperation,
  dialect: Dialect,
  context: SpellingContext,
): Operation | Failure {
  const address = parseAddress(spelt.uri);
  if (address instanceof Failure) return address;
  const target = context.target(address.store);
  if (target instanceof Failure) return target;
  const refusal = target.check(address);
  if (refusal) return refusal;

  const named = spelt.action ?? (spelt.program === undefined ? "upsert" : "merge");
  const action = ACTIONS.find((known) => known === named);
  if (!action) return invalid(`action is ${quote(named)}, but must be ${oneOf(ACTIONS, named)}`);
  if ((action === "merge") !== (spelt.program !== undefined))
    return invalid(
      action === "merge"
        ? "a merge needs a program"
        : `only a merge takes a program, and the action is ${action}`,
    );
  if (action === "delete")
    return spelt.document
      ? invalid("a delete takes no document")
      : { action, address, returnDocument: false };
  if (!spelt.document && action !== "merge") return invalid(`the action ${action} needs a document`);

  const { rules } = target;
  const given = inDialect(spelt.document ?? EMPTY, dialect, rules.dialect);
  if (given instanceof Failure) return given;
  if (action !== "merge") {
    const document = preparePut(given, address.key, rules);
    return document instanceof Failure ? document : { action, address, returnDocument: false, document };
  }
  const program = configuredProgram(spelt.program ?? "", context);
  if (program instanceof Failure) return program;
  const document = prepareMergeInput(given, address.key, rules);
  return document instanceof Failure
    ? document
    : { action, address, returnDocument: false, document, program };
}
