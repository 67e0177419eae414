import { isDeepStrictEqual } from "node:util";
import type { Config } from "../../config/schema.js";
import { storeOfSource } from "../../config/sources-section.js";
import { LEFT_OUT } from "./source-definition.js";
import { timeOf } from "./sources.js";

/** The settings that differ between two configurations, and that a reload cannot change. It names no value. */
export function restartKeys(running: Config, next: Config): string[] {
  return differences(fixedPart(running), fixedPart(next), []);
}

/** Whether there are tokens or TLS at all decides who may reach a port that is bound already. */
function fixedPart({ files, programs, http, gateway, sources, ...rest }: Config): unknown {
  const fixedSources = Object.entries(sources).map(([name, source]): [string, object] => {
    const connection = Object.entries(source).filter(([key]) => LEFT_OUT.has(key));
    const { topic } = source;
    return [
      name,
      { ...Object.fromEntries(connection), topic, store: storeOfSource(source), time: timeOf(source) },
    ];
  });
  const fixed = {
    ...rest,
    http: { ...http, tokens: http.tokens !== undefined, tls: http.tls !== undefined },
    gateway: { ...gateway, token: undefined, tls: undefined },
    sources: Object.fromEntries(fixedSources),
  };
  // As plain data, without the functions that drivers add.
  return JSON.parse(JSON.stringify(fixed));
}

function differences(a: unknown, b: unknown, path: readonly string[]): string[] {
  if (isDeepStrictEqual(a, b)) return [];
  if (!isMapping(a) || !isMapping(b)) return [path.join(".")];
  return Object.keys({ ...a, ...b }).flatMap((key) => differences(a[key], b[key], [...path, key]));
}

function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
