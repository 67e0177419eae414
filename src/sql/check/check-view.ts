import { SqlFault } from "../fault.js";
import type { QuerySyntax } from "../parse/syntax.js";
import { type CheckedSelect, checkSelect, type Surroundings } from "./check-select.js";
import { bare, sharedType, widen } from "./conversions.js";
import { checkColumnName, Options, retentionOf } from "./options.js";
import type { Column, Select, View } from "./statements.js";
import { TEXT } from "./types.js";

export function checkView(syntax: QuerySyntax, surroundings: Surroundings): Omit<View, "text"> {
  const options = new Options(syntax.name, syntax.options, ["retentiontime"]);
  const { columns, selects } = checkQuery(syntax, surroundings);
  const retentionMs = retentionOf(options);
  if (retentionMs !== undefined && !selects.every(({ grouping }) => grouping?.window))
    throw options.fault("retentiontime", "expires windows, so it needs `group by tumble(…)` or `hop(…)`.");
  return { kind: "view", name: syntax.name.text, at: syntax.name.at, columns, selects, retentionMs };
}

/** The first select names the columns, and each column takes the type that holds it in all of them. */
export function checkQuery(
  syntax: QuerySyntax,
  surroundings: Surroundings,
): { columns: Column[]; selects: Select[] } {
  const checked: CheckedSelect[] = [];
  for (const select of syntax.selects) {
    checked.push(checkSelect(select, surroundings));
    const [wanted, found] = [checked[0]?.items.length, checked.at(-1)?.items.length];
    if (wanted !== found)
      throw new SqlFault(
        select.at,
        `Each select of a union needs the first's ${wanted} columns, and this has ${found}.`,
      );
  }
  const columns: Column[] = [];
  for (const [index, { name, nameAt }] of (checked[0]?.items ?? []).entries()) {
    checkColumnName(
      { text: name, at: nameAt },
      columns.map((column) => column.name),
    );
    const type = sharedType(checked.flatMap(({ items }) => items[index]?.value ?? []));
    columns.push({ name, type: type.kind === "null" ? TEXT : type });
  }
  const selects = checked.map(({ items, ...select }) => ({
    ...select,
    outputs: items.map(({ value, label }, index) => ({
      expression: widen(bare(value), columns[index]?.type ?? value.type),
      label,
    })),
  }));
  return { columns, selects };
}
