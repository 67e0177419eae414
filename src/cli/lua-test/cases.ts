import { readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { datetimeText } from "../../lua/bridge/datetime-text.js";
import type { Dialect } from "../../model/document.js";
import { parseRfc3339 } from "../../model/codec/rfc3339.js";
import { EXPIRY } from "../../model/effects.js";
import { time } from "../../testing/case-schema.js";
import { CaseYaml, jsonObject, mapping, word } from "../../testing/case-yaml.js";
import { START_MS } from "../../testing/virtual-clock.js";
import { CommandError } from "../command-error.js";
import { fileErrorReason } from "../../config/files.js";

/** A document's JSON, or the path of the file that holds it. */
export type Given = { readonly json: string } | { readonly path: string };

export interface GivenTimer {
  readonly name: string;
  readonly atMs: number;
  readonly program?: string | undefined;
  readonly document?: string | undefined;
}

/** What a case leaves out is not checked. The texts are JSON. */
export interface LuaCase {
  readonly name: string;
  readonly encoding: Dialect;
  readonly observedAt: ObservedAt;
  readonly uri?: string | undefined;
  readonly incoming: Given;
  readonly current?: Given | undefined;
  readonly currentTimers?: readonly GivenTimer[];
  /** Null for no document. */
  readonly expected?: Given | null | undefined;
  readonly refusal?: string | undefined;
  /** A part of the message. */
  readonly error?: string | undefined;
  readonly messages?: readonly string[] | undefined;
  readonly events?: readonly string[] | undefined;
  readonly timers?: readonly GivenTimer[] | undefined;
}

export interface ObservedAt {
  readonly observedAtMs: number;
  readonly observedAtText?: string;
}

/** A mapping is the document itself, and text the path of its file. */
const given = z.unknown().transform((value, context): Given => {
  const isInline = value instanceof Map;
  const { data, error } = (isInline ? jsonObject : word).safeParse(value);
  if (data !== undefined) return isInline ? { json: data } : { path: data };
  const message = (isInline && error?.issues[0]?.message) || "must be a document, or the path of one";
  context.issues.push({ code: "custom", input: value, message });
  return z.NEVER;
});

/** One with no name is the expiry. */
const timer = mapping({
  name: word.default(EXPIRY),
  at: time,
  program: word.optional(),
  document: jsonObject.optional(),
}).transform(({ at, ...rest }) => ({ ...rest, atMs: at }));

const EFFECTS = ["expected", "messages", "events", "timers"] as const;

const caseFile = mapping({
  name: word.optional(),
  encoding: word
    .transform((text) => text.toLowerCase())
    .pipe(z.enum(["json", "bson"], "must be json or bson"))
    .default("json"),
  observed_at: word.optional(),
  uri: word.optional(),
  current: z.preprocess((value) => (value === "" ? null : value), given.nullish()),
  current_timers: z
    .array(
      timer.refine(
        ({ name, program }) => (name === EXPIRY) === (program === undefined),
        "needs both a name and a program, or for the expiry neither",
      ),
    )
    .default([]),
  incoming: given,
  expected: given.nullish(),
  refusal: z
    .preprocess((value) => (typeof value === "string" ? new Map([["reason", value]]) : value), jsonObject)
    .optional(),
  error: word.optional(),
  messages: z.array(jsonObject).optional(),
  events: z.array(jsonObject).optional(),
  timers: z.array(timer).optional(),
}).superRefine((stated, context) => {
  const succeeds = EFFECTS.some((key) => stated[key] !== undefined);
  if ([succeeds, stated.refusal, stated.error].filter(Boolean).length === 1) return;
  const message = `must expect either a \`refusal\`, or an \`error\`, or some of: ${EFFECTS.join(", ")}`;
  context.addIssue({ code: "custom", message });
});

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

/** For each case of the file, the function that reads it. Paths in a case start at its own folder. */
export function casesIn(file: string): (() => LuaCase)[] {
  const near = (document: Given): Given =>
    "path" in document ? { path: resolve(dirname(file), document.path) } : document;
  const all = CaseYaml.allIn(readFile(file).toString());
  if (all.length === 0) throw new CommandError(`${file} holds no case.`);
  return all.map((yaml) => () => {
    const {
      name,
      observed_at: at,
      current,
      current_timers: currentTimers,
      incoming,
      expected,
      ...same
    } = yaml.read(caseFile, file);
    return {
      ...same,
      name: name ?? `${basename(file)}:${yaml.lineOf([])}`,
      observedAt: at === undefined ? { observedAtMs: START_MS } : parseObservedAt(at),
      current: current ? near(current) : undefined,
      currentTimers,
      incoming: near(incoming),
      expected: expected && near(expected),
    };
  });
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
