import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

export interface Flight {
  readonly date: string;
  /** In minutes. */
  readonly delay: number;
  /** In miles. */
  readonly distance: number;
  readonly origin: string;
  readonly destination: string;
}

/** Data of the U.S. Bureau of Transportation Statistics, from the package vega-datasets. */
export function readFlights(): Flight[] {
  // The package exports only its index, which would fetch the file from the network.
  const index = createRequire(import.meta.url).resolve("vega-datasets");
  return JSON.parse(readFileSync(join(index, "../../data/flights-20k.json"), "utf8")) as Flight[];
}
