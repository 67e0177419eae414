// The catalog is one row of the Store. It lists the statements that have state there, each with its text and its number.
// A start adds its file's new statements, and is refused if one of them means something else than the catalog's of that
// name. Only `drop` and `rebuild` take one out. Every process makes its programs of the catalog and not of its file, so
// all agree on which views a row must keep, whichever file they were started with.

import { z } from "zod";
import { digestOf } from "../../actors/topics/digest.js";
import { Failure, invalid } from "../../model/failure.js";
import { RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";
import { checkSql } from "../check/check.js";
import { inputsOf, isStream, meaningOf, type Statement } from "../check/statements.js";

const fillSchema = z.object({
  /** The tables and views whose rows it has yet to be given, the present one first. */
  inputs: z.array(z.string()),
  cursor: z.string().optional(),
  rows: z.number(),
  /** Rises when the fill must begin again. */
  round: z.number(),
});

const entrySchema = z.object({
  name: z.string(),
  id: z.int(),
  text: z.string(),
  /** Random, for the names of its consumer groups, so that a Store that is new has no offsets. */
  token: z.string(),
  fill: fillSchema.optional(),
  /** The command that is removing it. */
  leaving: z.string().optional(),
});

const catalogSchema = z.object({ edition: z.int(), entries: z.array(entrySchema) });

export type Fill = z.infer<typeof fillSchema>;
export type Entry = z.infer<typeof entrySchema>;
export type Catalog = z.infer<typeof catalogSchema>;

export const EMPTY_CATALOG: Catalog = { edition: 0, entries: [] };

export function catalogRow(rows: Rows, into: string): { table: RowTable<Catalog>; key: string } {
  const table = new RowTable(rows, { table: "sql", name: "The SQL catalog", schemas: { 1: catalogSchema } });
  return { table, key: digestOf([into], 16) };
}

/** In the catalog's order, in which each comes after those that it reads. */
export function statementsOf({ entries }: Catalog): readonly Statement[] | Failure {
  const checked = checkSql(entries.map(({ text }) => text).join(";\n"));
  if (checked.kind === "valid") return checked.statements;
  return invalid(
    `The Store holds a SQL statement that this Sluice cannot run: ${checked.faults[0]?.message}`,
  );
}

/** These, and all that read them in turn. */
export function withReaders(names: readonly string[], statements: readonly Statement[]): string[] {
  const found = new Set(names);
  for (const statement of statements)
    if (inputsOf(statement).some((input) => found.has(input))) found.add(statement.name);
  return statements.map(({ name }) => name).filter((name) => found.has(name));
}

/** The file's statements that differ from the stored ones. One that reads such a statement is left out, as it follows. */
export function changedStatements(stored: readonly Statement[], file: readonly Statement[]): Statement[] {
  const meanings = new Map(stored.map((statement) => [statement.name, meaningOf(statement)]));
  const changed: Statement[] = [];
  for (const statement of file) {
    const follows = withReaders(
      changed.map(({ name }) => name),
      stored,
    ).includes(statement.name);
    if (!follows && (meanings.get(statement.name) ?? meaningOf(statement)) !== meaningOf(statement))
      changed.push(statement);
  }
  return changed;
}

/** The catalog with the file's new statements, and with the file's wording of the others. */
export function withFile(
  catalog: Catalog,
  file: readonly Statement[],
  token: () => string,
  isShared: boolean,
): Catalog {
  const byName = new Map(file.map((statement) => [statement.name, statement]));
  const entries = catalog.entries.map((entry) => ({
    ...entry,
    text: byName.get(entry.name)?.text ?? entry.text,
  }));
  const isOld = (name: string): boolean => catalog.entries.some((entry) => entry.name === name);
  const keepsRows = (name: string): boolean => !file.some((one) => one.name === name && isStream(one));
  // A process with an older file keeps a new view too, but notes no change for that view's sink.
  const mayBeRaced = isShared && catalog.entries.length > 0;
  let { edition } = catalog;
  for (const statement of file.filter(({ name }) => !isOld(name))) {
    const hasRows = (name: string): boolean =>
      keepsRows(name) && (isOld(name) || (mayBeRaced && statement.kind === "sink"));
    const inputs = [...new Set(inputsOf(statement).filter(hasRows))];
    const needsFill = inputs.length > 0 || (statement.kind === "view" && statement.selects.some(isTotal));
    const { name, text } = statement;
    entries.push({
      name,
      id: ++edition,
      text,
      token: token(),
      ...(needsFill && { fill: { inputs, rows: 0, round: 0 } }),
    });
  }
  return { edition, entries };
}

/** An aggregate with no `group by` has its row even before its input has any. */
export function isTotal({
  grouping,
}: {
  readonly grouping: { readonly keys: readonly unknown[] } | undefined;
}): boolean {
  return grouping?.keys.length === 0;
}

export function withEntries(catalog: Catalog, change: (entry: Entry) => Entry | undefined): Catalog {
  return { ...catalog, entries: catalog.entries.flatMap((entry) => change(entry) ?? []) };
}
