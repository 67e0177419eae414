import { BadInput } from "../../model/codec/bad-input.js";
import { firstElement } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { valueToJson } from "../../model/codec/json-writer.js";
import type { Document } from "../../model/document.js";
import { Failure, tooLarge } from "../../model/failure.js";
import { Inputs } from "../bridge/inputs.js";
import type { ResultWriter } from "../bridge/result-writer.js";
import type { TableLoader } from "../bridge/table-loader.js";
import { wideIntegerIn } from "../bridge/wide-integers.js";
import * as Lua from "../engines/engine.js";
import { Interruption } from "../sandbox/budget.js";
import { distinctFunctions } from "./distinct-functions.js";
import { Misuse } from "./misuse.js";
import { Requirer } from "./requirer.js";
import { uriFunction } from "./uri-function.js";
import { decimalFunctions, type Functions, timeFunctions, typedFunctions } from "./value-functions.js";
import { Values } from "./values.js";

const MAX_PRINTED_LINES = 100;
const MAX_LINE_CHARACTERS = 1000;
/** JSON that is no object is read as the one field of an object. */
const [HOLDER_START, HOLDER_END] = [Buffer.from('{"value":'), Buffer.from("}")];

/** What the library needs of the running execution. */
export interface Execution {
  /** It ends a chunk that is only being checked, which has none. */
  inputs(): Inputs;
  writer(out: ByteWriter, inputs: Inputs): ResultWriter;
  /** Comes before work on this many bytes, which may need the watchdog. */
  willRead(bytes: number): void;
  /** Ends the execution, past any `pcall`. */
  halt(stop: Failure | Interruption): never;
}

/** Takes what one execution printed, once it is known that the execution will not be tried again. */
export type PrintListener = (lines: readonly string[]) => void;

/** The JavaScript side of the library, for one Lua state. */
export class LibraryHost {
  readonly values: Values;
  /** With none, `print` does nothing. */
  onPrint: PrintListener | undefined;
  readonly #loader: TableLoader;
  readonly #execution: Execution;
  readonly #heapBytes: number;
  readonly #requirer: Requirer;
  readonly #out = new ByteWriter();
  #printed: string[] | undefined;
  /** Decoded documents lie outside Lua's heap until the execution ends, so they are held to its size apart. */
  #decodedBytes = 0;

  constructor(lua: Lua.Engine, loader: TableLoader, execution: Execution, heapBytes: number) {
    this.values = new Values(lua, loader, () => execution.inputs());
    this.#loader = loader;
    this.#execution = execution;
    this.#heapBytes = heapBytes;
    this.#requirer = new Requirer(this.values);
  }

  /** `chunks` are those of the libraries that are linked to the program. */
  begin(chunks: ReadonlyMap<string, number> | undefined): void {
    this.#requirer.begin(chunks);
    this.#printed = undefined;
    this.#decodedBytes = 0;
  }

  end(isFinal: boolean): void {
    this.#requirer.end();
    if (this.#printed !== undefined && isFinal) this.onPrint?.(this.#printed);
  }

  /** What `library.ts` takes from `host`. */
  hostFunctions(): Functions {
    const { values } = this;
    const functions: Functions = {
      ...decimalFunctions(values),
      ...typedFunctions(values),
      ...timeFunctions(values),
      ...distinctFunctions(values, (bytes) => this.#execution.willRead(bytes)),
      "sluice.uri": uriFunction(values, (index, name) => this.#documentOf(index, name, "sluice.uri")),
      "sluice.json.decode": () => this.#decode(),
      "sluice.json.encode": () => this.#encode(),
      print: () => this.#print(),
    };
    const require = this.#raising("require", this.#requirer.require);
    return {
      ...Object.fromEntries(
        Object.entries(functions).map(([name, body]) => [name, this.#raising(name, body)]),
      ),
      adopt_metatables: values.adoptMetatables,
      make_require: () => {
        values.lua.pushFunction(require, 1);
        return 1;
      },
    };
  }

  #raising(name: string, body: Lua.HostFunction): Lua.HostFunction {
    return () => {
      try {
        return body();
      } catch (error) {
        // Lua's own errors unwind through here as well.
        if (!(error instanceof Misuse)) throw error;
        this.values.pushText(`${name}: ${error.message}`);
        return this.values.lua.raise();
      }
    };
  }

  /** A writer that fails leaves its notes in the tables that came in, so the execution cannot go on after that. */
  #documentOf(index: number, name: string, caller: string): Document {
    const [execution, out] = [this.#execution, this.#out];
    const inputs = execution.inputs();
    out.reset();
    const start = out.open();
    try {
      execution.writer(out, inputs).field(index, name);
    } catch (error) {
      if (error instanceof Interruption) execution.halt(error);
      const { code, message } = BadInput.failure(error);
      execution.halt(new Failure(code, `${caller}: ${message}`));
    }
    out.close(start);
    execution.willRead(out.length);
    return out.take();
  }

  #encode(): number {
    if (this.values.isAbsent(1)) throw this.values.wrong(1, "the argument", "a value, such as json.null");
    const { bytes, type, valueStart } = firstElement(this.#documentOf(1, "value", "sluice.json.encode"));
    return this.values.pushText(valueToJson(bytes, type, valueStart, this.#execution.inputs().rules.dialect));
  }

  /** Pushes a document, and whether it only holds the value. */
  #decode(): number {
    const { lua } = this.values;
    const { rules } = this.#execution.inputs();
    if (lua.type(1) !== Lua.STRING) throw this.values.wrong(1, "the argument", "a string");
    const { bytes, start, end } = lua.toBytes(1);
    this.#execution.willRead(end - start);
    const text = bytes.subarray(start, end);
    // `{"$oid": …}` and its like stand for a value only within an object.
    const isHeld = !/^\s*\{(?!\s*"\$)/.test(text.toString("latin1", 0, 64));
    const whole = isHeld ? Buffer.concat([HOLDER_START, text, HOLDER_END]) : text;
    const document = documentFromJson(whole, rules.dialect, rules.maxDepth, rules.maxBytes);
    if (document instanceof Failure) throw new Misuse(document.message);
    if (isHeld && firstElement(document).end !== document.length - 1)
      throw new Misuse("the text holds more than one value");
    const tooWide =
      lua.integerBits === 32 ? wideIntegerIn(new Inputs(rules, document, undefined, 0)) : undefined;
    if (tooWide !== undefined) throw new Misuse(tooWide.message);
    this.#decodedBytes += document.length;
    if (this.#decodedBytes > this.#heapBytes)
      this.#execution.halt(tooLarge(`it decoded more than its limit of ${this.#heapBytes} bytes of JSON`));
    this.#loader.pushDocument(document);
    lua.pushBoolean(isHeld);
    return 2;
  }

  #print(): number {
    if (this.onPrint === undefined) return 0;
    const lines = (this.#printed ??= []);
    if (lines.length === MAX_PRINTED_LINES) lines.push(`… and more than these ${MAX_PRINTED_LINES} lines`);
    if (lines.length > MAX_PRINTED_LINES) return 0;
    let line = "";
    for (let index = 1; index <= this.values.lua.top() && line.length <= MAX_LINE_CHARACTERS; index++)
      line += (index > 1 ? "\t" : "") + this.#shown(index);
    lines.push(line.length > MAX_LINE_CHARACTERS ? `${line.slice(0, MAX_LINE_CHARACTERS)}…` : line);
    return 0;
  }

  /** It never raises, or a program would fail in a test that runs on a server. */
  #shown(index: number): string {
    const { lua } = this.values;
    const top = lua.top();
    try {
      return this.values.spelling(index) ?? (lua.type(index) === Lua.TABLE ? "table" : "function");
    } catch (error) {
      if (!(error instanceof Misuse)) throw error;
      lua.setTop(top);
      return "table";
    }
  }
}
