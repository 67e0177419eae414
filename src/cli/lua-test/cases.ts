import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { parseDocument } from "yaml";
import { z } from "zod";
import { datetimeText } from "../../lua/bridge/datetime-text.js";
import type { Dialect } from "../../model/document.js";
import { parseRfc3339 } from "../../model/codec/rfc3339.js";
import { CommandError } from "../command-error.js";
import { fileErrorReason } from "../../config/files.js";

/** The documents are paths. */
export interface LuaCase {
  readonly name: string;
  readonly encoding: Dialect;
  readonly observedAt: ObservedAt;
  readonly incoming: string;
  readonly current?: string | undefined;
  readonly expected?: string | undefined;
}

export interface ObservedAt {
  readonly observedAtMs: number;
  readonly observedAtText?: string;
}

const word = z.string({ error: "is required, as text" }).trim().min(1, "is empty");

const caseFile = z.strictObject(
  {
    name: word,
    encoding: word.toLowerCase().pipe(z.enum(["json", "bson"], "must be json or bson")),
    observed_at: word,
    current: z.string({ error: "must be a path" }).trim().optional(),
    incoming: word,
    expected: word,
  },
  { error: (issue) => (issue.code === "invalid_type" ? "it must be a mapping" : undefined) },
);

export function readFile(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw unreadable(path, error);
  }
}

function unreadable(path: string, error: unknown): CommandError {
  return new CommandError(`Cannot read ${path}: ${fileErrorReason(error)}.`);
}

export function caseFilesAt(path: string): string[] {
  let files: string[];
  try {
    if (!statSync(path).isDirectory()) return [path];
    files = readdirSync(path).filter((name) => /\.ya?ml$/i.test(name));
  } catch (error) {
    throw unreadable(path, error);
  }
  if (files.length === 0) throw new CommandError(`${path} holds no .yaml or .yml case.`);
  return files.sort().map((name) => join(path, name));
}

/** Paths in a case start at its own folder. */
export function readCase(file: string): LuaCase {
  // Every value is text, so that `name: 404` is a name.
  const yaml = parseDocument(readFile(file).toString(), { schema: "failsafe" });
  const [syntaxError] = yaml.errors;
  if (syntaxError)
    throw new CommandError(`${file} is not valid YAML at line ${syntaxError.linePos?.[0].line ?? 1}.`);
  const parsed = caseFile.safeParse(yaml.toJS());
  if (!parsed.success) {
    const faults = parsed.error.issues.map(({ path, message }) => [...path.map(String), message].join(" "));
    throw new CommandError(`${file}: ${faults.join("; ")}.`);
  }
  const { name, encoding, observed_at, current = "", incoming, expected } = parsed.data;
  const near = (path: string): string => resolve(dirname(file), path);
  return {
    name,
    encoding,
    observedAt: parseObservedAt(observed_at),
    current: ["", "~", "null"].includes(current) ? undefined : near(current),
    incoming: near(incoming),
    expected: near(expected),
  };
}

/** Sink's cases may go down to nanoseconds, and expect them back in JSON. */
export function parseObservedAt(text: string): ObservedAt {
  const fraction = /\.(\d{1,9})(?!\d)/.exec(text);
  const digits = fraction?.[1] ?? "";
  const secondMs = parseRfc3339(fraction ? text.replace(fraction[0], "") : text);
  const second = secondMs === undefined ? undefined : datetimeText(secondMs);
  if (secondMs === undefined || second === undefined) {
    throw new CommandError(`The time ${text} is not RFC 3339, such as 2026-08-30T09:08:07Z.`);
  }
  const shortFraction = `.${digits}`.replace(/\.?0*$/, "");
  return {
    observedAtMs: secondMs + Number(digits.padEnd(3, "0").slice(0, 3)),
    observedAtText: second.replace("Z", `${shortFraction}Z`),
  };
}
