import type { World } from "./world.js";

export const CALLER = { left: false };

/** Some clients, set up before any node starts. */
export interface Workload {
  /** Sends work while the storm lasts, and resolves once that has its answers. */
  run(): Promise<unknown>;
  /** Whether what it set going in the background has caught up. */
  settled?(): boolean;
  /** Its own checks, once everything has settled. */
  check?(): Promise<void> | void;
}

export type WorkloadFactory = (world: World) => Workload;
