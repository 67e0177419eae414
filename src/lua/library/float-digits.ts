import { DOUBLE } from "../../model/codec/bson-types.js";
import { BsonWalker } from "../../model/codec/bson-walker.js";
import { doubleText } from "../../model/codec/json-number.js";
import { JSON_NUMBER } from "../../model/document.js";
import { isNested } from "../bridge/document-scan.js";
import type { Inputs } from "../bridge/inputs.js";
import type { TableLoader } from "../bridge/table-loader.js";
import { compare, type Decimal, parseDecimal } from "./decimal.js";
import { Misuse } from "./misuse.js";

/**
 * The decimal that a float stands for. A JSON Store holds a decimal as a number, which Lua sees as a float, so the
 * digits are looked up in what the execution has read. A float from elsewhere gives its shortest spelling.
 */
export function decimalOfFloat(value: number, digits: TableLoader["digits"], inputs: () => Inputs): Decimal {
  const read = digits.get(value);
  const shortest = Number.isFinite(value) ? doubleText(value) : undefined;
  if (read === undefined) return parseDecimal(shortest ?? String(value));
  const spellings = read.text === undefined ? [] : [read.text];
  if (read.text !== undefined && shortest !== undefined) {
    const decimal = parseDecimal(read.text);
    if (compare(decimal, parseDecimal(shortest)) === 0) return decimal;
  }
  // The float has lost digits or has several spellings, so it may stand for more than one number.
  const { current, incoming } = inputs();
  for (const document of [current, incoming]) if (document) collectSpellings(document, 0, value, spellings);
  const [longest, ...others] = spellings.map(parseDecimal).sort((a, b) => b.places - a.places);
  if (longest !== undefined && others.every((other) => compare(longest, other) === 0)) return longest;
  throw new Misuse(
    `several numbers were read that Lua holds as the one float ${value}; keep such numbers as text`,
  );
}

function collectSpellings(bytes: Buffer, start: number, value: number, found: string[]): void {
  for (const element = new BsonWalker(bytes, start); element.next();) {
    const { type, valueStart } = element;
    if (isNested(type)) collectSpellings(bytes, valueStart, value, found);
    else if (type === JSON_NUMBER && Number(element.string()) === value) found.push(element.string());
    else if (type === DOUBLE && bytes.readDoubleLE(valueStart) === value) found.push(doubleText(value));
  }
}
