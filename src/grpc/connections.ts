import type { Socket } from "node:net";
import type { Clock } from "../model/environment.js";

export interface TransferSettings {
  /** What all half-received requests and half-sent answers may hold together. */
  readonly maxTransferBytes: number;
  readonly transferTimeoutMs: number;
}

/** A request that is arriving, or an answer that is complete and waits for its reader. */
export interface Transfer {
  /** What an answer still holds. Undefined for a request. */
  readonly unsentBytes: number | undefined;
  /** Ends a call whose request has not arrived. */
  refuse(cause: "time" | "room"): void;
}

export interface Connection {
  readonly socket: Socket;
  /** Of the requests that have arrived whole. */
  takenBytes: number;
}

interface Entry {
  readonly connection: Connection;
  readonly startedMs: number;
  /** The connection's `untaken` when the transfer began. */
  readonly mark: number;
}

const SWEEP_MS = 20;
/** A transfer that has lasted this long gives way when another needs its room. */
const SLOW_MS = 2000;
/** HTTP/2's first window. A connection that holds no more than this is not worth hanging up on. */
const SMALL_BYTES = 64 * 1024;

/**
 * Bounds the memory that slow and stalled clients can hold. The gRPC library shows a request only once it is whole, so a
 * half-received one is measured at its socket: by what has been read there since it began and is in no whole request.
 * Nor can the library reset one stream, so the way to free a stalled one is to hang up on its connection.
 */
export class Connections {
  /** As of the last sweep. */
  bytes = 0;
  readonly #settings: TransferSettings;
  readonly #clock: Clock;
  readonly #byPeer = new Map<string, Connection>();
  /** Oldest first. */
  readonly #transfers = new Map<Transfer, Entry>();
  #cancelSweep: (() => void) | undefined;

  constructor(settings: TransferSettings, clock: Clock) {
    this.#settings = settings;
    this.#clock = clock;
  }

  get isFull(): boolean {
    return this.bytes > this.#settings.maxTransferBytes;
  }

  add(socket: Socket): void {
    const peer = `${socket.remoteAddress}:${socket.remotePort}`;
    const connection = { socket, takenBytes: 0 };
    this.#byPeer.set(peer, connection);
    socket.once("close", () => this.#byPeer.get(peer) === connection && this.#byPeer.delete(peer));
  }

  /** Undefined once it has closed. */
  of(peer: string): Connection | undefined {
    return this.#byPeer.get(peer);
  }

  begin(transfer: Transfer, connection: Connection): void {
    this.#transfers.set(transfer, {
      connection,
      startedMs: this.#clock.elapsedMs(),
      mark: untaken(connection),
    });
    this.#sweepSoon();
  }

  end(transfer: Transfer): void {
    this.#transfers.delete(transfer);
  }

  hangUp(): void {
    this.#cancelSweep?.();
    this.#transfers.clear();
    for (const { socket } of this.#byPeer.values()) socket.destroy();
  }

  #sweepSoon(): void {
    this.#cancelSweep ??= this.#clock.after(SWEEP_MS, () => {
      this.#cancelSweep = undefined;
      this.#sweep();
      if (this.#transfers.size > 0) this.#sweepSoon();
    });
  }

  #sweep(): void {
    const held = this.#measure();
    const nowMs = this.#clock.elapsedMs();
    let oldestLarge: Transfer | undefined;
    for (const [transfer, { connection, startedMs }] of this.#transfers) {
      const bytes = held.get(connection) ?? 0;
      const late = nowMs - startedMs >= this.#settings.transferTimeoutMs;
      const receives = transfer.unsentBytes === undefined;
      if (bytes <= SMALL_BYTES && receives) {
        if (late) transfer.refuse("time");
      } else if (late || (this.isFull && nowMs - startedMs >= SLOW_MS)) {
        connection.socket.destroy();
        this.#transfers.delete(transfer);
        held.delete(connection);
        this.bytes -= bytes;
      } else if (this.isFull && receives && (oldestLarge ??= transfer) !== transfer) {
        // The oldest goes on, so that of many that come at once one arrives.
        transfer.refuse("room");
      }
    }
  }

  #measure(): Map<Connection, number> {
    const held = new Map<Connection, number>();
    const receiving = new Set<Connection>();
    this.bytes = 0;
    for (const [{ unsentBytes }, { connection, mark }] of this.#transfers) {
      // The oldest request's measure includes the later ones.
      if (unsentBytes === undefined && receiving.has(connection)) continue;
      if (unsentBytes === undefined) receiving.add(connection);
      const bytes = unsentBytes ?? Math.max(0, untaken(connection) - mark);
      held.set(connection, (held.get(connection) ?? 0) + bytes);
      this.bytes += bytes;
    }
    return held;
  }
}

function untaken({ socket, takenBytes }: Connection): number {
  return socket.bytesRead - takenBytes;
}
