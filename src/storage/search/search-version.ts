import type { Version } from "../store.js";

const ROUTING = ',"routing":';

/** How the cluster names one state of a document, within one index. */
export interface Position {
  readonly _seq_no?: number;
  readonly _primary_term?: number;
  readonly _routing?: string;
}

/**
 * A version is the index's UUID and then the condition as a bulk spells it. Sequence numbers alone repeat in the
 * next index behind an alias, and in one that is made again. An outside writer's routing value rides along, so
 * that a rewrite keeps it.
 */
export function versionOf(uuid: string, position: Position, routing = position._routing): string {
  const version = `${uuid},"if_seq_no":${position._seq_no},"if_primary_term":${position._primary_term}`;
  return routing === undefined ? version : version + routedBy(routing);
}

export function routedBy(routing: string): string {
  return ROUTING + JSON.stringify(routing);
}

export function hasPosition(position: Position): boolean {
  return typeof position._seq_no === "number" && typeof position._primary_term === "number";
}

/** The members to add to a bulk action. Undefined for a version from another index, which can match nothing here. */
export function conditionOf(uuid: string, version: Version): string | undefined {
  return typeof version === "string" && version.startsWith(uuid) ? version.slice(uuid.length) : undefined;
}

export function routingOf(condition: string): string | undefined {
  const at = condition.indexOf(ROUTING);
  return at < 0 ? undefined : (JSON.parse(condition.slice(at + ROUTING.length)) as string);
}

/** The primary term of the version that a condition names, or 1, the first, where it names none. */
export function termOf(condition: string): number {
  return Number(/^,"if_seq_no":\d+,"if_primary_term":(\d+)/.exec(condition)?.[1] ?? 1);
}

/** No document is ever at this position. */
export const IMPOSSIBLE_CONDITION = `,"if_seq_no":${Number.MAX_SAFE_INTEGER},"if_primary_term":${Number.MAX_SAFE_INTEGER}`;
