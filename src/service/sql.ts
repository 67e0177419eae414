import { z } from "zod";
import type { Services } from "./services.js";

export const statementShape = z.object({
  name: z.string(),
  kind: z.string().describe("`table`, `stream`, `view` or `sink`"),
  state: z
    .string()
    .describe(
      "`live`, `filling`, `leaving`, or `left` for one that is stored but not in this process's file",
    ),
  collection: z.string().nullable(),
  rows_filled: z.int().nullable().describe("While it is filling, how many rows of its input it has had"),
  waits_for: z.string().nullable().describe("Of a fill that this process runs"),
});

export type StatementJson = z.output<typeof statementShape>;

export function listStatements({ stores }: Services): { statements: StatementJson[] } {
  const reports = [...stores.values()].flatMap(({ sql }) => sql?.report() ?? []);
  return {
    statements: reports.map(({ name, kind, state, collection, rows, waitsFor }) => ({
      name,
      kind,
      state,
      collection: collection ?? null,
      rows_filled: rows ?? null,
      waits_for: waitsFor || null,
    })),
  };
}
