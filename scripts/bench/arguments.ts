import { InvalidArgumentError } from "commander";

/** Parses the value of an option. */
export function atLeast(least: number, { whole = false } = {}) {
  return (text: string): number => {
    const value = Number(text);
    if (value >= least && (whole ? Number.isInteger(value) : Number.isFinite(value))) return value;
    throw new InvalidArgumentError(`It must be a ${whole ? "whole " : ""}number, at least ${least}.`);
  };
}
