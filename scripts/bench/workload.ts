import type { ServerName } from "../servers/shared-servers.js";

export interface Settings {
  /** The workload that is running. */
  readonly name: string;
  readonly durationMs: number;
  readonly warmUpMs: number;
  /** The length of a backlog, and of the file to import. */
  readonly records: number;
  readonly profileFolder: string | undefined;
  /** Is told of each Sluice process, once it is ready. */
  readonly onLaunch?: (pid: number) => void;
}

export interface Measurement {
  readonly label: string;
  /** Operations a second. */
  readonly rate?: number;
  /** Of a whole call, however many operations it carries. */
  readonly p50Ms?: number;
  readonly p99Ms?: number;
  /** Resident memory, of the largest of the measured processes with its descendants. */
  readonly peakMiB?: number;
  /** CPU time per operation, over all threads of the measured processes. */
  readonly cpuUs?: number;
  /** Its `--cores`. The memory limit is for each. */
  readonly cores?: number;
  /** It is not Sluice, so the memory limit is not its concern. */
  readonly foreign?: boolean;
}

export interface Target {
  readonly must?: number;
  readonly goal?: number;
  /** Lower is better. */
  readonly atMost?: boolean;
}

export interface Figure extends Target {
  readonly label: string;
  readonly value: number;
  readonly unit: string;
  /** The least and the greatest value, where `value` is the median of several rounds. */
  readonly range?: readonly [number, number];
}

export interface Outcome {
  readonly measurements: readonly Measurement[];
  readonly figures: readonly Figure[];
}

export interface Workload {
  readonly name: string;
  readonly description: string;
  readonly servers: readonly ServerName[];
  /** It repeats a part of another workload, so a run of all leaves it out. */
  readonly onlyByName?: boolean;
  /** Throws when an operation fails, or when what is stored differs from what was acknowledged. */
  run(settings: Settings): Promise<Outcome>;
}

export function ratio(
  subject: Measurement,
  baseline: Measurement,
  target: Target = {},
  of: "rate" | "p50Ms" | "p99Ms" | "peakMiB" | "cpuUs" = "rate",
): Figure {
  const what = { rate: "", p50Ms: "median of ", p99Ms: "p99 of ", peakMiB: "memory of ", cpuUs: "CPU of " }[
    of
  ];
  const value = (subject[of] ?? NaN) / (baseline[of] ?? NaN);
  return { label: `${what}${subject.label} ÷ ${baseline.label}`, value, unit: "×", ...target };
}

/** The usual outcome: a baseline, Sluice, and the ratio of their rates. */
export function compared(baseline: Measurement, subject: Measurement, target?: Target): Outcome {
  return { measurements: [baseline, subject], figures: [ratio(subject, baseline, target)] };
}
