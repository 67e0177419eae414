import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { LOOPBACK } from "../servers/ports.js";

export interface Reply {
  readonly status: number;
  readonly text: string;
}

const HEAD_END = Buffer.from("\r\n\r\n");
// All connections read into this one, and copy out only what is incomplete.
const readBuffer = Buffer.allocUnsafe(256 * 1024);
/** Most replies are byte for byte the one before, and reading each anew would take CPU from the server. */
let last: { readonly bytes: Buffer; readonly reply: Reply } | undefined;

/** The bytes of a whole request, to be built once and sent many times. */
export function postRequest(port: number, path: string, body: string): Buffer {
  const headers = `host: ${LOOPBACK}:${port}\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}`;
  return Buffer.from(`POST ${path} HTTP/1.1\r\n${headers}\r\n\r\n${body}`);
}

/** One request at a time on a bare socket. A real client would take as much of the cores as the server. */
export class HttpConnection {
  readonly #socket: Socket;
  #partial: Buffer | undefined;
  #waiting: { resolve(reply: Reply): void; reject(error: Error): void } | undefined;

  private constructor(port: number) {
    const onread = { buffer: readBuffer, callback: (length: number) => this.#read(length) };
    this.#socket = connect({ port, host: LOOPBACK, noDelay: true, onread })
      .on("error", (error) => this.#waiting?.reject(error))
      .on("close", () => this.#waiting?.reject(new Error("The server closed the connection")));
  }

  static async open(port: number): Promise<HttpConnection> {
    const connection = new HttpConnection(port);
    await once(connection.#socket, "connect");
    return connection;
  }

  send(request: Buffer): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.#waiting = { resolve, reject };
      if (this.#socket.writable) this.#socket.write(request);
      else reject(new Error("The connection is closed"));
    });
  }

  close(): void {
    this.#socket.destroy();
  }

  #read(length: number): boolean {
    const chunk = readBuffer.subarray(0, length);
    const bytes = this.#partial ? Buffer.concat([this.#partial, chunk]) : chunk;
    if (last?.bytes.equals(bytes)) return this.#answer(last.reply);
    const headEnd = bytes.indexOf(HEAD_END);
    if (headEnd >= 0) {
      const head = bytes.toString("latin1", 0, headEnd);
      const bodyStart = headEnd + HEAD_END.length;
      const bodyLength = /content-length: (\d+)/i.exec(head)?.[1];
      if (bodyLength === undefined) this.#socket.destroy(new Error(`A reply has no length:\n${head}`));
      if (bytes.length >= bodyStart + Number(bodyLength)) {
        const reply = { status: Number(head.slice(9, 12)), text: bytes.toString("utf8", bodyStart) };
        last = { bytes: Buffer.from(bytes), reply };
        return this.#answer(reply);
      }
    }
    this.#partial = Buffer.from(bytes);
    return true;
  }

  #answer(reply: Reply): boolean {
    this.#partial = undefined;
    this.#waiting?.resolve(reply);
    return true;
  }
}
