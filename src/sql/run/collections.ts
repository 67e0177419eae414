import { addressOf } from "../../model/address.js";
import { Failure, unavailable } from "../../model/failure.js";
import { isOversized } from "../../storage/listing.js";
import { PAGE_BYTES } from "../../storage/path-scan.js";
import type { FieldType, Store } from "../../storage/store.js";
import type { Column } from "../check/statements.js";
import type { Planned } from "../plan.js";
import { STATE_FIELD } from "../program-names.js";
import { pathOf } from "./pages.js";

/** Text is left to the Store, whose default serves both search and exact match. */
export function fieldTypesOf(columns: readonly Column[]): Map<string, FieldType> {
  const fields = new Map<string, FieldType>([[STATE_FIELD, "opaque"]]);
  for (const { name, type } of columns) {
    if (type.kind === "integer" || type.kind === "boolean") fields.set(name, type.kind);
    else if (type.kind === "decimal") fields.set(name, type.whole ? "integer" : "float");
    else if (type.kind === "double") fields.set(name, "float");
    else if (type.kind === "timestamp") fields.set(name, "date");
  }
  return fields;
}

/** A new statement takes only collections that are empty, since a rebuild or a drop deletes all that they hold. */
export async function prepareCollections(
  store: Store,
  added: readonly Planned[],
): Promise<Failure | undefined> {
  for (const { statement, path, statePath } of added) {
    const { name, columns, kind } = statement;
    const reserved = path && columns.find((column) => store.traits.reservedFields.includes(column.name));
    if (reserved)
      return new Failure(
        "INVALID_ARGUMENT",
        `The Store keeps the field ${reserved.name} for itself. Rename that column of ${name}.`,
      );
    for (const uri of kind === "sink" ? [] : [path, statePath].filter((one) => one !== undefined)) {
      const place = pathOf(uri);
      const failure =
        store.check(addressOf(place.store, place.path, { kind: "string", text: "key" })) ??
        (await refuseOccupied(store, uri, name)) ??
        (await store.declarePath?.(place, fieldTypesOf(uri === path ? columns : [])));
      if (failure) return failure;
    }
  }
  return undefined;
}

/** It is retryable, since the documents may be those of a process that added the same statement a moment ago. */
async function refuseOccupied(store: Store, uri: string, statement: string): Promise<Failure | undefined> {
  for (let after: string | undefined; ;) {
    const page = await store.listing.page(pathOf(uri), {
      prefix: "",
      after,
      limit: 100,
      maxBytes: PAGE_BYTES,
    });
    if (page instanceof Failure) return page;
    if (isOversized(page) || page.documents.length + page.skipped > 0)
      return unavailable(
        `${uri} holds documents that ${statement} did not make. Rename the statement, change sql.into, or empty it.`,
      );
    if ((after = page.position) === undefined) return undefined;
  }
}
