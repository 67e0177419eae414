import { isUtf8 } from "node:buffer";
import { BadInput } from "../../model/codec/bad-input.js";
import { checkJson, membersOf } from "../../model/codec/json-members.js";
import { OPEN_BRACE } from "../../model/codec/json-scanner.js";
import { Failure, invalid } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import { readRecord } from "../../model/wire/topic-records.js";

export interface RecordRecipe {
  /** The fields of a row that hold its record's key and time. */
  readonly key?: string;
  readonly timestamp?: string;
  /** Each row is a whole record, as `sluice tail` prints it. */
  readonly records?: boolean;
}

/** The JSON of the record that a row stands for. It is checked here, so it can break no request. */
export function recordOfRow(row: Buffer, recipe: RecordRecipe): string | Failure {
  if (!isUtf8(row)) return invalid("The row is not UTF-8; name the encoding, as in --encoding windows-1252");
  try {
    checkJson(row);
    const members = recipe.records ? withoutPlace(row) : aroundValue(row, recipe);
    if (members instanceof Failure) return members;
    const text = `{${members.map(([name, json]) => `${JSON.stringify(name)}:${json.toString()}`).join()}}`;
    const record = readRecord(Buffer.from(text));
    return record instanceof Failure ? record : text;
  } catch (error) {
    return BadInput.failure(error);
  }
}

function withoutPlace(row: Buffer): [string, Buffer][] {
  return [...membersOf(row)].filter(([name]) => name !== "partition" && name !== "offset");
}

function aroundValue(row: Buffer, recipe: RecordRecipe): [string, Buffer][] | Failure {
  const members: [string, Buffer][] = [["value", row]];
  for (const part of ["key", "timestamp"] as const) {
    const field = recipe[part];
    if (field === undefined) continue;
    const json = fieldOf(row, field);
    if (!json || json.toString() === "null")
      return invalid(`--${part} names ${quote(field)}, which the row lacks`);
    members.push([part, json]);
  }
  return members;
}

/** A field of that very name, as a column may have dots in its own, or else a nested one. */
function fieldOf(object: Buffer, path: string): Buffer | undefined {
  if (object.find((byte) => byte > 0x20) !== OPEN_BRACE) return undefined;
  let nested: Buffer | undefined;
  for (const [name, json] of membersOf(object)) {
    if (name === path) return json;
    if (path.startsWith(`${name}.`)) nested ??= fieldOf(json, path.slice(name.length + 1));
  }
  return nested;
}
