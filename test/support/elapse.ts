/**
 * Lets real time pass, where the time is itself the point: the length of a fault, the pace of a load, or the window in
 * which something is counted. Never use it to wait for something to happen, since that takes longer on a loaded
 * machine. `expect.poll` waits for a condition.
 */
export { setTimeout as elapse } from "node:timers/promises";
