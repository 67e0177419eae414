import { findElement } from "../../model/codec/bson-walker.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { Failure } from "../../model/failure.js";
import { isHit } from "./elasticdump.js";
import type { Recipe } from "./row-operation.js";

const WRAPPER = /\{\s*"\$(oid|date|binary|number(Int|Long|Double|Decimal))"\s*:/;

/** What the user should know of a file that starts with this row, which may well land but not as they expect. */
export function adviceOn(json: Buffer, { from, plain, program, template }: Recipe): string | undefined {
  const row = documentFromJson(json, "json");
  if (row instanceof Failure) return undefined;
  if (from === "elasticdump" && findElement(row, "_routing"))
    return "Note: the rows have a _routing, which an address cannot hold. They are stored without it.";
  if (from !== undefined || program !== undefined) return undefined;
  if (isHit(row))
    return "Note: the rows look like elasticdump's. --from elasticdump imports the _source of each.";
  const needsHelp = plain || !("placeholders" in template);
  if (needsHelp && findElement(row, "_id") && WRAPPER.test(json.toString("latin1")))
    return "Note: the rows look like mongoexport's. --from mongoexport takes each _id for the key, and gives an index plain JSON.";
  return undefined;
}
