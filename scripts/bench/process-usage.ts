import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";

const TICK_US = 10_000;

/** Empty where there is no /proc, or no such process, which makes the figures NaN. */
function procFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}

/** The fields after the name, which may hold spaces. */
const statOf = (pid: number): string[] => procFile(pid, "stat").split(") ").at(-1)!.split(" ");

/** A process and all its descendants. */
function treeOf(root: number): number[] {
  const pids = existsSync("/proc") ? readdirSync("/proc").map(Number).filter(Number.isInteger) : [];
  const parents = new Map(pids.map((pid) => [pid, Number(statOf(pid)[1])]));
  const from = (parent: number): number[] => [
    parent,
    ...pids.filter((pid) => parents.get(pid) === parent).flatMap(from),
  ];
  return from(root);
}

const sumOverTree = (root: number, measure: (pid: number) => number): number =>
  treeOf(root).reduce((total, pid) => total + measure(pid), 0);

function ownCpuUs(pid: number): number {
  const fields = statOf(pid);
  return (Number(fields[11]) + Number(fields[12])) * TICK_US;
}

/** User and system time so far, of all their threads and those of their descendants. */
export function cpuUs(pids: readonly number[]): number {
  return pids.reduce((total, pid) => total + sumOverTree(pid, ownCpuUs), 0);
}

/** NaN once the process has ended. */
export function memoryMiB(pid: number, field: "VmHWM" | "RssAnon"): number {
  return Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(procFile(pid, "status"))?.[1]) / 1024;
}

/**
 * The kernel's high-water mark of resident memory, so that no peak falls between samples. It is that of the largest
 * of them, with the marks of its descendants added.
 */
export function peakMiB(pids: readonly number[]): number {
  return Math.max(...pids.map((root) => sumOverTree(root, (pid) => memoryMiB(pid, "VmHWM"))));
}

/** For a process that outlives a measurement: its peak starts again from what it holds. */
export function resetPeak(pid: number): void {
  const file = `/proc/${pid}/clear_refs`;
  if (existsSync(file)) writeFileSync(file, "5");
}

export function usageSince(
  pids: readonly number[],
): (operations: number) => { cpuUs?: number; peakMiB?: number } {
  const before = cpuUs(pids);
  return (operations) =>
    pids.length === 0 ? {} : { cpuUs: (cpuUs(pids) - before) / operations, peakMiB: peakMiB(pids) };
}
