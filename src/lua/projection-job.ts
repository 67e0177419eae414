import type { Key } from "../model/address.js";
import * as Bson from "../model/codec/bson-types.js";
import { type BsonWalker, findElement } from "../model/codec/bson-walker.js";
import { ByteWriter } from "../model/codec/byte-writer.js";
import { reused } from "../model/codec/reused.js";
import type { Document } from "../model/document.js";
import { Failure, tooLarge } from "../model/failure.js";
import { quote } from "../model/quote.js";
import { Inputs } from "./bridge/inputs.js";
import { pushKey } from "./bridge/key.js";
import { wideKey } from "./bridge/wide-integers.js";
import * as Lua from "./engines/engine.js";
import type { Job } from "./job.js";
import type { Projected, ProjectionBatch } from "./projection.js";
import { Interruption } from "./sandbox/budget.js";
import { RESULT, type Sandbox } from "./sandbox/sandbox.js";
import { withSubject } from "./sandbox/script-error.js";

const UNMATCHED: Projected = { kind: "unmatched" };
const PATH_STEP = /\.([A-Za-z_]\w*)|\["([^"\\\n\r]*)"\]|\['([^'\\\n\r]*)'\]/g;
const PATH = new RegExp(`^\\s*doc(?:${PATH_STEP.source})+\\s*$`);

const out = reused(new ByteWriter(16 * 1024));

interface Expression {
  /** For messages. */
  readonly subject: string;
  readonly script: string;
}

interface Column extends Expression {
  readonly name: string;
  /** Set when the expression only names a field. That is copied, so it keeps its width and digits. */
  readonly path: readonly string[] | undefined;
}

function programOf(expression: string): string {
  return `return function(doc, key) local value = ${expression}\n return value end`;
}

/** A list compiles only without the parentheses, and text that closes them itself only with them. */
export function checkExpression(sandbox: Sandbox, expression: string): Failure | undefined {
  const failure =
    sandbox.check(`return ${expression}`, false) ??
    sandbox.check(`return function() return (${expression}\n) end`, false);
  return failure && withSubject("The Lua expression", failure);
}

/** A feed's expressions over a batch of documents. A step is one document; each expression is an execution. */
export class ProjectionJob implements Job {
  position = 0;
  readonly script: string;
  readonly #batch: ProjectionBatch;
  readonly #resolve: (results: Projected[]) => void;
  readonly #where: Expression | undefined;
  readonly #columns: readonly Column[] | undefined;
  readonly #results: Projected[] = [];
  #subject = "The Lua expression";

  constructor(batch: ProjectionBatch, resolve: (results: Projected[]) => void) {
    const { where, select } = batch.projection;
    this.#batch = batch;
    this.#resolve = resolve;
    this.#where =
      where === undefined ? undefined : { subject: "The where expression", script: programOf(where) };
    this.#columns = select?.map(({ name, expression }) => ({
      name,
      subject: `The select expression ${quote(name)}`,
      script: programOf(expression),
      path: pathOf(expression),
    }));
    this.script = JSON.stringify([where, select]);
  }

  get isDone(): boolean {
    return this.position === this.#batch.documents.length;
  }

  get inputBytes(): number {
    return this.#batch.documents[this.position]?.document.length ?? 0;
  }

  step(sandbox: Sandbox): Interruption | undefined {
    const entry = this.#batch.documents[this.position];
    if (entry === undefined) return undefined;
    const result = this.#project(sandbox, entry.key, entry.document);
    if (result instanceof Interruption) return result;
    this.#results[this.position] =
      result instanceof Failure ? { kind: "failed", failure: withSubject(this.#subject, result) } : result;
    this.position++;
    return undefined;
  }

  pause(): void {
    // Nothing is borrowed between documents.
  }

  timeOut(failure: Failure, starved: boolean): void {
    this.#results[this.position++] = {
      kind: "timeout",
      failure: withSubject(this.#subject, failure),
      starved,
    };
  }

  settle(): void {
    this.#resolve(this.#results);
  }

  #project(sandbox: Sandbox, key: Key, document: Document): Projected | Failure | Interruption {
    const { rules, observedAtMs } = this.#batch;
    const inputs = new Inputs(rules, document, undefined, observedAtMs);
    const evaluate = (
      { subject, script }: Expression,
      readResult: () => boolean,
    ): boolean | Failure | Interruption => {
      this.#subject = subject;
      const tooWide = sandbox.lua.integerBits === 32 ? wideKey(key) : undefined;
      if (tooWide !== undefined) return tooWide;
      return sandbox.execute(script, inputs, { pushSecond: (lua) => pushKey(lua, key), readResult });
    };

    const matches = this.#where === undefined || evaluate(this.#where, () => sandbox.lua.toBoolean(RESULT));
    if (matches !== true) return matches === false ? UNMATCHED : matches;
    if (this.#columns === undefined) return { kind: "selected", document };
    out.reset();
    const start = out.open();
    for (const column of this.#columns) {
      if (column.path === undefined || !copyField(document, column.path, column.name)) {
        const outcome = evaluate(column, () => {
          if (sandbox.lua.type(RESULT) !== Lua.NIL) sandbox.writer(out, inputs).field(RESULT, column.name);
          return true;
        });
        if (typeof outcome !== "boolean") return outcome;
      }
      this.#subject = column.subject;
      if (out.length >= rules.maxBytes)
        return tooLarge(`takes the selected values past ${rules.maxBytes} bytes`);
    }
    out.close(start);
    return { kind: "selected", document: out.take() };
  }
}

function pathOf(expression: string): string[] | undefined {
  if (!PATH.test(expression)) return undefined;
  return [...expression.matchAll(PATH_STEP)].map(
    ([, bare, double, single]) => bare ?? double ?? single ?? "",
  );
}

/** False when the path leads through something that is no object, which is for Lua to judge. */
function copyField(document: Document, path: readonly string[], name: string): boolean {
  let field: BsonWalker | undefined;
  for (const [level, step] of path.entries()) {
    if (level > 0 && field?.type !== Bson.OBJECT) return false;
    field = findElement(document, step, field?.valueStart);
  }
  if (field !== undefined) {
    out.element(field.type, name);
    out.copy(document, field.valueStart, field.end);
  }
  return true;
}
