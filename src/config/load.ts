import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import type { z } from "zod";
import { suggestion } from "../model/spelling.js";
import { ConfigError } from "./config-error.js";
import { ConfigFiles, fileErrorReason } from "./files.js";
import { type Config, configSchema } from "./schema.js";

export interface LoadOptions {
  /** For embedded Stores and Logs that name no `path`. */
  readonly dataDirectory?: string | undefined;
  readonly variables?: Readonly<Record<string, string | undefined>>;
}

/** A fault never quotes a value, since any value may be a secret. */
interface Fault {
  readonly offset: number;
  readonly message: string;
}

const MAX_FAULTS_SHOWN = 20;

/** With no file, the defaults. */
export function loadConfig(file: string | undefined, options: LoadOptions = {}): Config {
  return parseConfig(readConfig(file), file ?? "defaults", options);
}

export function readConfig(file: string | undefined): string {
  if (file === undefined) return "";
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    throw new ConfigError(`Cannot read the configuration ${file}: ${fileErrorReason(error)}.`);
  }
}

/** Throws one error that lists every fault with its line. Relative paths start at the folder of `file`. */
export function parseConfig(source: string, file: string, options: LoadOptions = {}): Config {
  const lineCounter = new LineCounter();
  // The parser's own warnings quote the file.
  const document = parseDocument(source, {
    lineCounter,
    prettyErrors: false,
    merge: true,
    logLevel: "error",
  });
  const refuse = (faults: Fault[]): ConfigError => {
    const lines = faults
      .sort((a, b) => a.offset - b.offset)
      .slice(0, MAX_FAULTS_SHOWN)
      .map(({ offset, message }) => `${file}, line ${lineCounter.linePos(offset).line}: ${message}`);
    return new ConfigError(lines.join("\n"));
  };

  const [syntaxError] = [...document.errors, ...document.warnings];
  if (syntaxError) {
    const [offset] = syntaxError.pos;
    const what = syntaxError.code.toLowerCase().replaceAll("_", " ");
    const hint = source.slice(0, offset + 1).endsWith("${")
      ? ' Inside { } or [ ], write "${NAME}" in quotes.'
      : "";
    throw refuse([
      { offset, message: `not valid YAML at column ${lineCounter.linePos(offset).col}: ${what}.${hint}` },
    ]);
  }
  const unresolved = resolveReferences(document, options.variables ?? process.env);
  if (unresolved.length > 0) throw refuse(unresolved);

  const parsed = configSchema.safeParse(valueOf(document, file) ?? {}, { error: plainMessage });
  if (!parsed.success) throw refuse(parsed.error.issues.flatMap((issue) => faultsOf(issue, document)));
  const files = new ConfigFiles(dirname(resolve(file)), resolve(options.dataDirectory ?? "data"));
  return { ...parsed.data, files };
}

/** What only shows once aliases are followed. The parser gives these no position. */
function valueOf(document: Document, file: string): unknown {
  try {
    return document.toJS();
  } catch (error) {
    const cause = error instanceof ReferenceError ? "its aliases repeat too much" : "<< takes only mappings";
    throw new ConfigError(`${file}: not valid YAML: ${cause}.`);
  }
}

/** Expands `${NAME}` after parsing, so that a variable's value is always one text and never YAML. */
function resolveReferences(document: Document, variables: NonNullable<LoadOptions["variables"]>): Fault[] {
  const faults: Fault[] = [];
  visit(document, {
    Alias(_, alias) {
      if (alias.resolve(document) !== undefined) return;
      faults.push({
        offset: alias.range?.[0] ?? 0,
        message: "an alias has no anchor. Quote text that starts with *.",
      });
    },
    Scalar(place, scalar) {
      if (place === "key" || typeof scalar.value !== "string") return;
      const expand = (whole: string, escape: string, name: string, fallback: string | undefined): string => {
        if (escape) return whole.slice(1);
        const set = Object.hasOwn(variables, name) ? variables[name] : undefined;
        const value = fallback === undefined ? set : set || fallback;
        if (value !== undefined) return value;
        faults.push({
          offset: scalar.range?.[0] ?? 0,
          message: `the environment variable ${name} is not set.`,
        });
        return "";
      };
      scalar.value = scalar.value.replace(/(\$?)\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g, expand);
    },
  });
  return faults;
}

const KINDS: Readonly<Record<string, string>> = {
  object: "a mapping",
  record: "a mapping",
  array: "a list",
  string: "text (put it in quotes)",
};

export const plainMessage: z.core.$ZodErrorMap = (issue) => {
  switch (issue.code) {
    case "invalid_type":
      return issue.input === undefined ? "is required" : `must be ${KINDS[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return `must be one of: ${issue.values.join(", ")}`;
    case "invalid_union":
      return Array.isArray(issue["options"]) ? `must be one of: ${issue["options"].join(", ")}` : undefined;
    case "invalid_key":
      return issue.issues[0]?.message;
    default:
      return undefined;
  }
};

export function faultsOf(issue: z.core.$ZodIssue, document: Document, whole = "the configuration"): Fault[] {
  if (issue.code !== "unrecognized_keys") {
    const message = `${spell(issue.path) || whole} ${issue.message}.`;
    return [{ offset: offsetOf(document, issue.path), message }];
  }
  const place = issue.path.length === 0 ? "" : ` in ${spell(issue.path)}`;
  return issue.keys.map((key) => {
    // A missing space after a colon, or a comma in a password, turns a value into a key.
    const isValue = !/^[\w-]+$/.test(key) || !isNode(document.getIn([...issue.path, key], true));
    const name = isValue ? "" : ` "${key}"`;
    return {
      offset: offsetOf(document, [...issue.path, key]),
      message: `unknown key${name}${place}.${suggestion(key, issue.message.split(" "))}`,
    };
  });
}

function spell(path: readonly PropertyKey[]): string {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step)}`));
  return steps.join("").replace(/^\./, "");
}

/** Where the path's last key stands, or the nearest one above it that the file has. */
export function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of path) {
    let mark: unknown;
    if (isMap(node)) {
      const pair = node.items.find(({ key }) => isScalar(key) && String(key.value) === step);
      [mark, node] = [pair?.key, pair?.value];
    } else if (isSeq(node)) {
      mark = node = node.items[Number(step)];
    }
    if (!isNode(mark)) break;
    offset = mark.range?.[0] ?? offset;
  }
  return offset;
}
