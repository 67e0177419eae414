import { isStream, type Source } from "../check/statements.js";
import { type Plan, type Planned, plannedOf, programName, receiverOf } from "../plan.js";
import { groupProgram, summedFields } from "./group-program.js";
import { link } from "./link.js";
import { type Lines, spell } from "./lua-text.js";
import { streamRoute, tableRoute } from "./routes.js";
import { fillProgram, REPORT_PROGRAM, rowProgram } from "./row-programs.js";
import { emitProgram, type SinkProjection, sinkProjection, sinkRoute } from "./sink-code.js";

export interface GeneratedProgram {
  readonly name: string;
  /** What it is for, in a few words. */
  readonly purpose: string;
  /** Without the library. */
  readonly code: string;
  readonly source: string;
  /** It keeps a view right, so what it cannot apply must wait, and never be a dead letter. */
  readonly mustApply: boolean;
  readonly sums: readonly string[] | undefined;
}

/** One reading of a source's topic. */
export interface GeneratedSource {
  readonly name: string;
  readonly of: Source;
  readonly route: string;
}

/** All that one statement runs. */
export interface Generated {
  readonly planned: Planned;
  readonly programs: readonly GeneratedProgram[];
  readonly sources: readonly GeneratedSource[];
  /** Of a sink over a table or a view. One over a stream has an output of its name. */
  readonly feed: (SinkProjection & { readonly from: string }) | undefined;
}

export function generate(plan: Plan): Generated[] {
  return [...plan.statements.values()].map((planned) => generateStatement(plan, planned));
}

function generateStatement(plan: Plan, planned: Planned): Generated {
  const { statement, branches, readers } = planned;
  const programs: GeneratedProgram[] = [];
  const sources: GeneratedSource[] = [];
  const add = (name: string, purpose: string, lines: Lines, mustApply = false, sums?: string[]): string => {
    const code = `${spell(lines)}, sluice.REUSABLE`;
    programs.push({ name, purpose, code, source: link(code), mustApply, sums });
    return name;
  };
  const named = (role: string): string => programName(planned, role);
  const read = (of: Source, number: number | undefined, lines: Lines): void => {
    const name = [...new Set([of.name, statement.name]), number].filter(Boolean).join(".");
    sources.push({
      name,
      of,
      route: add(named(`route${number ?? ""}`), `the route of each record of ${of.topic}`, lines),
    });
  };

  if (statement.kind === "sink") {
    const input = plannedOf(plan, statement.select.from);
    if (!isStream(input.statement))
      return { planned, programs, sources, feed: { from: input.path ?? "", ...sinkProjection(statement) } };
    read(input.statement, undefined, sinkRoute(planned, statement, input.statement));
    add(named("emit"), "emits one event", emitProgram(statement));
  }
  if (statement.kind === "source" && statement.key.length > 0) {
    read(statement, undefined, tableRoute(plan, planned, statement));
    add(named("row"), "replaces or deletes a row, and tells its views", rowProgram(plan, planned));
  }
  for (const branch of branches) {
    const input = plannedOf(plan, branch.select.from).statement;
    const { grouping } = branch.select;
    if (isStream(input)) read(input, branch.number, streamRoute(plan, input, branch));
    if (grouping)
      add(
        receiverOf(plan, branch).program,
        "adds a delta to a group",
        groupProgram(plan, branch, grouping),
        true,
        summedFields(branch, grouping),
      );
  }
  if (branches.some(({ target }) => target !== "groups"))
    add(named("row"), "replaces or deletes a row of the view", rowProgram(plan, planned), true);
  if (planned.path !== undefined && readers.length > 0)
    add(named("fill"), "gives a stored row to a view that was added later", fillProgram(plan, planned));
  if (planned.path !== undefined && (readers.length > 0 || planned.statePath !== undefined))
    add(named("report"), "makes the dead letter of an expression that failed on a row", REPORT_PROGRAM);
  return { planned, programs, sources, feed: undefined };
}
