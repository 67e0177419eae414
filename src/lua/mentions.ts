// Where a program sends things is decided as it runs. What its text spells out is still a good guide for a drawing, and
// is used for nothing else.

export interface Mentions {
  /** Each has a program, the path of an address, or both. */
  readonly sends: readonly { readonly program: string | undefined; readonly path: string | undefined }[];
  readonly outputs: readonly string[];
}

/** What stands before a string, where that tells what the string names. */
const ROLE = String.raw`\b(?<role>program|on_failure|emit)\s*[=(]\s*`;
const STRING = String.raw`"(?<double>(?:\\[^]|[^"\\])*)"?|'(?<single>(?:\\[^]|[^'\\])*)'?`;
/** Comments and long strings are matched only so that what they hold is passed over. */
const TOKEN = new RegExp(
  String.raw`(?:--)?\[(=*)\[[^]*?(?:\]\1\]|$)|--.*|(?:${ROLE})?(?:${STRING})|(?<brace>[{}])`,
  "g",
);
/** A path alone, as `sluice.uri` takes it, or with the start of a typed key. */
const PATH = /^(sink:\/\/[\w.-]+(?:\/[\w.~$&+=@-]+)+?)(?:\/(?:[a-z]+:[^/]*)?)?$/;

export function mentionsIn(source: string): Mentions {
  const sends: { program: string | undefined; path: string | undefined }[] = [];
  const outputs: string[] = [];
  /** The table constructors that are open. A program and a path in the same one belong together. */
  const tables: typeof sends = [];
  for (const { groups = {} } of source.matchAll(TOKEN)) {
    const { role, brace, double, single: text = double } = groups;
    if (brace === "{") tables.push({ program: undefined, path: undefined });
    if (brace === "}") sends.push(...tables.splice(-1));
    if (text === undefined) continue;
    const path = PATH.exec(text)?.[1];
    const table = tables.at(-1);
    if (role === "emit") outputs.push(text);
    else if (role === "program" && table) table.program = text;
    else if (role === "on_failure") sends.push({ program: text, path: undefined });
    else if (path && table && !table.path) table.path = path;
    else if (path) sends.push({ program: undefined, path });
  }
  return { sends: sends.filter(({ program, path }) => program ?? path), outputs };
}
