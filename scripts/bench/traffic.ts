/** Who writes to what. Keys are whole numbers from 0. */
export interface Shape {
  readonly callers: number;
  readonly perCall: number;
  readonly documents: number;
}

export const ONE_CALLER: Shape = { callers: 1, perCall: 1, documents: 1 };
export const SINGLES: Shape = { callers: 512, perCall: 1, documents: 512 };
export const BATCHES: Shape = { callers: 16, perCall: 100, documents: 1600 };
export const HOT: Shape = { callers: 16, perCall: 100, documents: 16 };

/** A caller of Upserts goes round this many prebuilt bodies, so that each call changes its documents. */
export const UPSERT_VERSIONS = 7;

export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** For each caller, the keys of every call that it makes. */
export function keysByCaller({ callers, perCall, documents }: Shape): number[][] {
  return range(callers).map((caller) =>
    range(perCall).map((index) => (caller * perCall + index) % documents),
  );
}

/** Draws from Zipf's law with s = 1. The sequence is the same in every run, and for every contender. */
export function zipfKeys(count: number, documents: number): number[] {
  let total = 0;
  const cumulative = range(documents).map((rank) => (total += 1 / (rank + 1)));
  let state = 1;
  return range(count).map(() => {
    state = (state * 48_271) % 0x7fff_ffff;
    const draw = (state / 0x7fff_ffff) * total;
    let low = 0;
    for (let high = documents - 1; low < high;) {
      const middle = (low + high) >> 1;
      if (cumulative[middle]! < draw) low = middle + 1;
      else high = middle;
    }
    return low;
  });
}

export function describeShape({ callers, perCall, documents }: Shape): string {
  const some = (count: number, noun: string) =>
    `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
  return `${some(callers, "caller")}, ${some(perCall, "operation")} a request, ${some(documents, "document")}`;
}
