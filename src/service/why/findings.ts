import { z } from "zod";

/** From the least to the most in need of attention. `unknown` is what a process says of work that another holds. */
const STATUSES = ["done", "scheduled", "unknown", "moving", "held", "failed"] as const;

const findingShape = z.object({
  at: z.enum([
    "document",
    "receipt",
    "queue",
    "store",
    "partition",
    "source",
    "relay",
    "timer",
    "feed",
    "dead_letter",
  ]),
  name: z.string().describe("Tells apart the findings of one kind"),
  status: z.enum(STATUSES),
  what: z.string(),
  advice: z.string().optional(),
});

export type Finding = z.output<typeof findingShape>;

export const whyShape = z.object({
  uri: z.string().nullable().describe("Null for a receipt whose record cannot be read"),
  status: z.enum(STATUSES).describe("That of the first finding"),
  findings: z.array(findingShape).describe("What most needs attention comes first"),
});

export type WhyJson = z.output<typeof whyShape>;

/** Of several findings about one thing, as from several processes, it keeps the one that knows of the most trouble. */
export function verdict(uri: string | null, found: readonly Finding[]): WhyJson {
  const sorted = found.toSorted((a, b) => STATUSES.indexOf(b.status) - STATUSES.indexOf(a.status));
  const findings = sorted.filter(
    (finding) => sorted.find(({ at, name }) => at === finding.at && name === finding.name) === finding,
  );
  return { uri, status: findings[0]?.status ?? "done", findings };
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
