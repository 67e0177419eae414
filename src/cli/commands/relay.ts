import type { Command } from "commander";
import type { RelaysJson } from "../../service/effects.js";
import { type Cell, formatTable } from "../output.js";
import { remoteCommand, type RemoteOptions, show } from "../remote.js";

export function addRelayCommand(program: Command): void {
  const relay = program.command("relay").description("work with messages, events and timers");
  remoteCommand(relay, "list")
    .description("show the relays, the keepers of timers, each stream time, and what holds them back")
    .action((options: RemoteOptions) => show(options, "/v1/actors/relays", formatRelays));
}

function formatRelays(answer: string): string {
  const { stores, relays, timers } = JSON.parse(answer) as RelaysJson;
  const used = stores.filter(({ stream_times, failure }) => stream_times.length > 0 || failure);
  if (used.length === 0) return "No program has sent a message, emitted an event or set a timer.";
  const actors = [
    ...relays.map(({ store, relay, state, blocked_by }): Cell[] => [
      store,
      `relay ${relay}`,
      state,
      blocked_by?.message,
    ]),
    ...timers.map(({ store, state, waits_for, blocked_by }): Cell[] => [
      store,
      "timers",
      state,
      blocked_by?.message ?? waits_for,
    ]),
  ];
  const times = used.flatMap(({ store, stream_times }) =>
    stream_times.map(({ source, time, next_timer_at, held_by }): Cell[] => [
      store,
      source ?? "(the Log)",
      time,
      next_timer_at,
      held_by,
    ]),
  );
  return [
    formatTable(
      ["STORE", "PENDING", "OLDEST", "FAILURE"],
      used.map(({ store, pending, oldest_pending_at, failure }): Cell[] => [
        store,
        pending,
        oldest_pending_at,
        failure?.message,
      ]),
    ),
    actors.length > 0
      ? formatTable(["STORE", "ACTOR", "STATE", "HELD BY"], actors)
      : "No relay runs here: they run where the Log's partitions are held.",
    formatTable(["STORE", "SOURCE", "STREAM TIME", "NEXT TIMER", "HELD BY"], times),
  ].join("\n\n");
}
