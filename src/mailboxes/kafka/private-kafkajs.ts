import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { compileFunction } from "node:vm";
import type Kafkajs from "kafkajs";

// Sluice patches kafkajs, and a process may hold other users of it. So Sluice loads a copy of its own, past Node's
// module cache. Clearing that cache for a moment would not do: kafkajs requires each request's code on first use.
// docs/kafka.md lists every patch.

const resolve = createRequire(import.meta.url).resolve;
const modules = new Map<string, { exports: unknown }>();

function load(filename: string): { exports: unknown } {
  let module = modules.get(filename);
  if (module) return module;
  modules.set(filename, (module = { exports: {} }));
  const shared = createRequire(filename);
  // kafkajs requires the same few files again for every request, and resolving a name is slow.
  const known: Record<string, unknown> = {};
  const require = (name: string): unknown =>
    (known[name] ??= /^\.(?!.*\.json$)/.test(name) ? load(shared.resolve(name)).exports : shared(name));
  const body = compileFunction(readFileSync(filename, "utf8"), ["module", "exports", "require"], {
    filename,
  });
  body.call(module.exports, module, module.exports, require);
  return module;
}

/** One file of the copy, by its path below `kafkajs/src`. */
export const kafkajsFile = (path: string): { exports: unknown } => load(resolve(`kafkajs/src/${path}`));

export const kafkajs = load(resolve("kafkajs")).exports as typeof Kafkajs;
