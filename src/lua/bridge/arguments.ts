import { isUtf8 } from "node:buffer";
import { BadInput } from "../../model/codec/bad-input.js";
import * as Bson from "../../model/codec/bson-types.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { reused } from "../../model/codec/reused.js";
import type { Document } from "../../model/document.js";
import type { SpeltOperation } from "../../model/effects.js";
import { type Engine, NIL } from "../engines/engine.js";
import type { ResultWriter } from "./result-writer.js";

const out = reused(new ByteWriter(16 * 1024));

/** The arguments of a script's call to the host, whose Lua types the prelude has checked. Each reader throws BadInput. */
export class Arguments {
  readonly #lua: Engine;
  readonly #writerFor: (out: ByteWriter) => ResultWriter;
  readonly #base: number;

  /** They lie on the stack after the index `base`. */
  constructor(lua: Engine, writerFor: (out: ByteWriter) => ResultWriter, base: number) {
    this.#base = base;
    this.#lua = lua;
    this.#writerFor = writerFor;
  }

  /** Positions count from 1. */
  text(position: number): string | undefined {
    if (!this.#has(position)) return undefined;
    const { bytes, start, end } = this.#lua.toBytes(this.#base + position);
    const text = bytes.toString("utf8", start, end);
    if (text.includes("\ufffd") && !isUtf8(bytes.subarray(start, end)))
      throw new BadInput("has a name that is not UTF-8");
    return text;
  }

  number(position: number): number | undefined {
    return this.#has(position) ? this.#lua.toNumber(this.#base + position) : undefined;
  }

  document(position: number): Document | undefined {
    if (!this.#has(position)) return undefined;
    out.reset();
    if (this.#writerFor(out).document(this.#base + position, undefined) !== Bson.OBJECT)
      throw new BadInput("must be an object");
    return out.take();
  }

  /** Any value, as the only field of a document. */
  field(position: number, name: string): Document | undefined {
    if (!this.#has(position)) return undefined;
    out.reset();
    const start = out.open();
    this.#writerFor(out).field(this.#base + position, name);
    out.close(start);
    return out.take();
  }

  /** The first four. */
  operation(): SpeltOperation {
    return {
      uri: this.text(1) ?? "",
      action: this.text(2),
      program: this.text(3),
      document: this.document(4),
    };
  }

  #has(position: number): boolean {
    return this.#lua.type(this.#base + position) > NIL;
  }
}
