import type { Figure, Measurement } from "../bench/workload.js";

/** A cost that grew with the size would be about 10×. This leaves room for the noise between two runs. */
const FLAT = 1.25;

export const TIMES = 10;

export const counted = (count: number, noun: string): string => `${count.toLocaleString("en")} ${noun}`;

export function flat(label: string, usual: number, tenfold: number): Figure {
  return { label, value: tenfold / usual, unit: "×", must: FLAT, atMost: true };
}

/** `weight` is how many of the usual operations one of the larger counts for. */
export function costGrowth(
  usual: Measurement,
  tenfold: Measurement,
  per = "operation",
  weight = 1,
): Figure[] {
  const of = `per ${per}, ${tenfold.label} ÷ ${usual.label}`;
  return [
    flat(`time ${of}`, weight / usual.rate!, 1 / tenfold.rate!),
    flat(`CPU ${of}`, weight * usual.cpuUs!, tenfold.cpuUs!),
  ];
}
