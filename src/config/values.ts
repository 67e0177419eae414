import { z } from "zod";

const DURATION_UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const SIZE_UNITS = { B: 1, KB: 1e3, MB: 1e6, GB: 1e9, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };
/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 24 * DURATION_UNITS.d;

/** A mapping that refuses unknown keys. The issue's message lists the known ones, for `load.ts` to choose from. */
export function section<Shape extends z.ZodRawShape>(shape: Shape) {
  return z.strictObject(shape, {
    error: (issue) => (issue.code === "unrecognized_keys" ? Object.keys(shape).join(" ") : undefined),
  });
}

/** A list or a mapping spells nothing. */
function spelling(value: unknown): string {
  return typeof value === "string" || typeof value === "number" ? String(value) : "";
}

function quantity(units: Record<string, number>, expected: string) {
  return z.unknown().transform((value, context) => {
    if (value === 0) return 0;
    const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?([a-zA-Z]+)$/.exec(spelling(value)) ?? [];
    const factor = Object.hasOwn(units, unit) ? units[unit] : undefined;
    if (factor !== undefined) return Number(amount) * factor;
    context.issues.push({ code: "custom", input: value, message: `must be ${expected}` });
    return z.NEVER;
  });
}

const anyDuration = quantity(DURATION_UNITS, "a duration with a unit, such as 250ms, 5s, 10m, 1h or 7d");

/** In milliseconds. It may be zero. */
export const delay = anyDuration.refine((ms) => ms <= LONGEST_TIMER_MS, "must be at most 24d");

/** In milliseconds. */
export const duration = delay.refine((ms) => ms >= 1, "must be at least 1ms").transform(Math.round);

/** In milliseconds, of any length, so never for a timer. */
export const retention = anyDuration.refine((ms) => ms >= 1, "must be at least 1ms").transform(Math.round);

/** In bytes. A bare number counts bytes. */
export const size = z
  .preprocess(
    (value) => (/^\d+$/.test(spelling(value)) ? `${spelling(value)}B` : value),
    quantity(SIZE_UNITS, "a size such as 900KiB, 64MiB or 1GiB"),
  )
  .transform(Math.floor)
  .refine((bytes) => bytes > 0, "must be more than zero");

// `${NAME}` always expands to text, so numbers and switches take their spelling as text too.

export function integer(min: number, max = Number.MAX_SAFE_INTEGER) {
  const error = `must be a whole number ${max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`}`;
  return z.preprocess(
    (value) => (typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value),
    z.int({ error }).min(min, { error }).max(max, { error }),
  );
}

export const count = integer(1);

export const flag = z.preprocess(
  (value) => (value === "true" || value === "false" ? value === "true" : value),
  z.boolean({ error: "must be true or false" }),
);

export const text = z.string().min(1, "must not be empty");

export const httpUrl = z.url({
  protocol: /^https?$/,
  error: "must be a URL that starts http:// or https://",
});

/** Of a source or a feed. Marks, rows and headers go by it. */
export const streamName = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.-]{0,63}$/,
    "is no name: use at most 64 letters, digits, dots, dashes and underscores",
  );

/** Text that `parse` turns into a value, or else into what is wrong with it. */
export function parsedBy<Value extends object>(parse: (given: string) => Value | string) {
  return z.string().transform((given, context) => {
    const parsed = parse(given);
    if (typeof parsed !== "string") return parsed;
    context.issues.push({ code: "custom", input: given, message: parsed });
    return z.NEVER;
  });
}

export function listOf<Item extends z.ZodType>(item: Item) {
  return z.array(item).min(1, "must list at least one");
}
