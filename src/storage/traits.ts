// How each driver's Store behaves, apart from its adapter so that a Store in memory can play it with no driver loaded.

import { SERVER_FIELDS } from "./search/search-options.js";
import type { StoreTraits } from "./store.js";

export function mongoTraits(metadataField: string): StoreTraits {
  return { ...embeddedTraits(metadataField), dialect: "bson" };
}

export function embeddedTraits(metadataField: string): StoreTraits {
  return {
    dialect: "json",
    reservedFields: [metadataField],
    durableReads: true,
    overwriteKeepsMarks: true,
    delayedVisibility: false,
    aliases: false,
  };
}

export function searchTraits(metadataField: string): StoreTraits {
  return {
    dialect: "json",
    reservedFields: [metadataField, ...SERVER_FIELDS],
    durableReads: false,
    overwriteKeepsMarks: false,
    delayedVisibility: true,
    aliases: true,
  };
}
