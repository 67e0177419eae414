import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { LOOPBACK } from "../servers/ports.js";

const [DATA, HEADERS, RESET, SETTINGS, PING, GO_AWAY, WINDOW_UPDATE] = [0, 1, 3, 4, 6, 7, 8];
const [END_STREAM, ACK, END_HEADERS] = [1, 1, 4];
const HEAD_BYTES = 9;
const MAX_FRAME_BYTES = 16_384;
const FIRST_WINDOW = 65_535;
const WINDOW = 2 ** 30;

interface Pending {
  readonly chunks: Buffer[];
  resolve(messages: Buffer): void;
}

/**
 * As little of HTTP/2 as Write calls need, so that the callers cost as little CPU as those of `HttpConnection`. It does
 * not read headers, so whoever calls must judge a call by its messages.
 */
export class GrpcConnection {
  readonly #socket: Socket;
  readonly #pending = new Map<number, Pending>();
  readonly #unsent: { request: Buffer; pending: Pending }[] = [];
  #unread: Buffer = Buffer.alloc(0);
  #stream = -1;
  #window = FIRST_WINDOW;
  #corked = false;

  private constructor(socket: Socket) {
    this.#socket = socket;
    socket.write("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    this.#frame(SETTINGS, 0, 0, Buffer.concat([Buffer.from([0, 4]), uint32(WINDOW)]));
    this.#frame(WINDOW_UPDATE, 0, 0, uint32(WINDOW));
    socket.on("data", (chunk: Buffer) => this.#receive(chunk)).on("error", () => undefined);
    socket.on("close", () => {
      for (const { resolve } of this.#pending.values()) resolve(Buffer.alloc(0));
    });
  }

  static async open(port: number): Promise<GrpcConnection> {
    const socket = connect({ port, host: LOOPBACK, noDelay: true });
    await once(socket, "connect");
    return new GrpcConnection(socket);
  }

  /** The request and the answer are messages, each after its five bytes of prefix. */
  write(request: Buffer): Promise<Buffer> {
    if (request.length > MAX_FRAME_BYTES) throw new Error("A request must fit one frame");
    if (this.#socket.destroyed) throw new Error("The connection has closed");
    return new Promise((resolve) => {
      this.#unsent.push({ request, pending: { chunks: [], resolve } });
      this.#flush();
    });
  }

  close(): void {
    this.#socket.destroy();
  }

  #flush(): void {
    for (let next; (next = this.#unsent[0]) && next.request.length <= this.#window; this.#unsent.shift()) {
      const stream = (this.#stream += 2);
      this.#window -= next.request.length;
      this.#pending.set(stream, next.pending);
      this.#frame(HEADERS, END_HEADERS, stream, stream === 1 ? FIRST_HEADERS : LATER_HEADERS);
      this.#frame(DATA, END_STREAM, stream, next.request);
    }
  }

  #frame(type: number, flags: number, stream: number, payload: Buffer): void {
    const frame = Buffer.allocUnsafe(HEAD_BYTES + payload.length);
    frame.writeUInt32BE(payload.length * 256 + type);
    frame[4] = flags;
    frame.writeUInt32BE(stream, 5);
    payload.copy(frame, HEAD_BYTES);
    if (!this.#corked) {
      this.#corked = true;
      this.#socket.cork();
      setImmediate(() => {
        this.#corked = false;
        this.#socket.uncork();
      });
    }
    this.#socket.write(frame);
  }

  #receive(chunk: Buffer): void {
    const bytes = this.#unread.length > 0 ? Buffer.concat([this.#unread, chunk]) : chunk;
    let at = 0;
    let dataBytes = 0;
    for (let end; at + HEAD_BYTES <= bytes.length; at = end) {
      if ((end = at + HEAD_BYTES + bytes.readUIntBE(at, 3)) > bytes.length) break;
      const [type, flags, stream] = [bytes[at + 3], bytes[at + 4]!, bytes.readUInt32BE(at + 5)];
      const payload = bytes.subarray(at + HEAD_BYTES, end);
      const pending = this.#pending.get(stream);
      if (type === DATA) {
        pending?.chunks.push(payload);
        dataBytes += payload.length;
      } else if (type === RESET || (type === HEADERS && flags & END_STREAM)) {
        this.#pending.delete(stream);
        pending?.resolve(Buffer.concat(pending.chunks));
      } else if ((type === SETTINGS || type === PING) && !(flags & ACK)) {
        this.#frame(type, ACK, 0, type === PING ? payload : Buffer.alloc(0));
      } else if (type === WINDOW_UPDATE && stream === 0) {
        this.#window += payload.readUInt32BE();
      } else if (type === GO_AWAY) {
        this.close();
      }
    }
    this.#unread = bytes.subarray(at);
    if (dataBytes > 0) this.#frame(WINDOW_UPDATE, 0, 0, uint32(dataBytes));
    this.#flush();
  }
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

// HPACK. POST and http are in its static table. The first call puts the other four in the dynamic one, from index 62.
const literal = (text: string): number[] => [text.length, ...Buffer.from(text)];
const FIRST_HEADERS = Buffer.from([
  ...[0x83, 0x86, 0x44, ...literal("/sink.v1.Sink/Write"), 0x41, ...literal(LOOPBACK)],
  ...[0x5f, ...literal("application/grpc+proto"), 0x40, ...literal("te"), ...literal("trailers")],
]);
const LATER_HEADERS = Buffer.from([0x83, 0x86, ...[65, 64, 63, 62].map((index) => 0x80 | index)]);
