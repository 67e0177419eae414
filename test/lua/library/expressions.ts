import { beforeAll } from "vitest";
import type { LuaEngineName } from "../../../src/lua/limits.js";
import { type Given, openLua } from "../harness.js";

/** One runtime for a whole `describe`. */
export function useLua(engine: LuaEngineName) {
  let opened: Awaited<ReturnType<typeof openLua>>;
  beforeAll(async () => void (opened = await openLua(engine)));
  const run = (body: string, given?: Given) => opened.run(body, given);
  /** An expression's value as JSON, or the cause of its failure. */
  const stored = async (expression: string, given?: Given) => {
    const result = await run(`return { v = ${expression} }`, given);
    return /^\{(?:"_id":"k",)?"v":(.*)\}$/s.exec(result)?.[1] ?? result.replace(/^.*?line 1: /, "");
  };
  return {
    run,
    stored,
    chain: (bodies: string[], given?: Given) => opened.chain(bodies, given),
    /** The same, by way of `tostring`. */
    text: async (expression: string, given?: Given) => {
      const result = await stored(`tostring(${expression})`, given);
      return result.startsWith('"') ? (JSON.parse(result) as string) : result;
    },
  };
}
