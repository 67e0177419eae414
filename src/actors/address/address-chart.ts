import { createMachine, transition } from "xstate";
import { BrokenInvariant } from "../../model/invariant.js";

const STATES = ["idle", "loading", "folding", "committing", "verifying", "backoff"] as const;
const EVENTS = ["load", "fold", "commit", "verify", "wait", "finish"] as const;

export type AddressState = (typeof STATES)[number];
export type AddressEvent = (typeof EVENTS)[number];

/** One run's way from the mailbox to its answers. */
export const addressChart = createMachine({
  id: "address",
  types: {} as { events: { type: AddressEvent } },
  initial: "idle",
  states: {
    // A cached document skips the load, and a run of Upserts skips the fold too. After a bug it backs off.
    idle: { on: { load: "loading", fold: "folding", commit: "committing", wait: "backoff" } },
    loading: { on: { fold: "folding", wait: "backoff", finish: "idle" } },
    folding: { on: { commit: "committing", wait: "backoff", finish: "idle" } },
    committing: { on: { verify: "verifying", fold: "folding", wait: "backoff", finish: "idle" } },
    verifying: { on: { commit: "committing", fold: "folding", wait: "backoff", finish: "idle" } },
    backoff: { on: { commit: "committing", verify: "verifying", finish: "idle" } },
  },
});

// A live xstate actor takes longer to start and drive than a whole operation, so actors step through its table.
const TABLE = Object.fromEntries(
  STATES.map((value) => {
    const from = addressChart.resolveState({ value });
    const targets = EVENTS.filter((type) => from.can({ type })).map((type) => [
      type,
      transition(addressChart, from, { type })[0].value,
    ]);
    return [value, Object.fromEntries(targets)];
  }),
) as Record<AddressState, Partial<Record<AddressEvent, AddressState>>>;

export function nextAddressState(state: AddressState, event: AddressEvent): AddressState {
  const next = TABLE[state][event];
  if (!next) throw new BrokenInvariant(`an address actor that is ${state} takes no "${event}"`);
  return next;
}
