import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { LOOPBACK } from "../../scripts/servers/ports.js";

/** Picks a request by a chunk of its bytes: text that the chunk contains, or a test of it. */
export type Match = string | ((chunk: Buffer) => boolean);

export interface Hold {
  /** Resolves once something is being held. */
  readonly reached: Promise<void>;
  release(): void;
}

interface Link {
  readonly client: Socket;
  readonly server: Socket;
  /** Runs before the next reply bytes pass. */
  beforeReply?: () => unknown;
}

interface Trap {
  readonly match: Match;
  /** Runs before the request passes. */
  readonly spring: (link: Link) => unknown;
}

/** Stands between a client and a server on loopback, and makes the faults of a network. */
export class TcpProxy {
  /** Added to every chunk, in each direction. */
  delayMs = 0;
  /** Sees every chunk that a client sends. */
  onRequest: ((chunk: Buffer) => void) | undefined;
  /** Sees every chunk that the server sends, and may change it in place. */
  onReply: ((chunk: Buffer) => void) | undefined;

  readonly #listener = createServer((client) => this.#accept(client));
  readonly #links = new Set<Link>();
  readonly #traps: Trap[] = [];
  readonly #targetPort: number;
  #port = 0;
  #refusing = false;
  #stall: (() => Promise<void>) | undefined;

  private constructor(targetPort: number) {
    this.#targetPort = targetPort;
  }

  static async start(targetPort: number, port = 0): Promise<TcpProxy> {
    const proxy = new TcpProxy(targetPort);
    await once(proxy.#listener.listen(port, LOOPBACK), "listening");
    proxy.#port = (proxy.#listener.address() as AddressInfo).port;
    return proxy;
  }

  get port(): number {
    return this.#port;
  }

  get address(): string {
    return `${LOOPBACK}:${this.#port}`;
  }

  /** Connections that the client has given up, and whose last requests the server has yet to finish with. */
  get abandoned(): number {
    return [...this.#links].filter(({ client }) => client.destroyed).length;
  }

  /** Keeps the next matching request from the server until released. Other connections go on. */
  holdRequest(match: Match = ""): Hold {
    const { hold, pass } = gate();
    this.#traps.push({ match, spring: pass });
    return hold;
  }

  /** Lets the next matching request through, and keeps its reply until released. */
  holdReply(match: Match = ""): Hold {
    const { hold, pass } = gate();
    this.#traps.push({ match, spring: (link) => void (link.beforeReply = pass) });
    return hold;
  }

  /** Cuts the connection of the next matching request, which the server never gets. Resolves when it has. */
  cutRequest(match: Match = ""): Promise<void> {
    return new Promise((resolve) => this.#traps.push({ match, spring: (link) => resolve(this.#cut(link)) }));
  }

  /** Lets the next matching request take effect, and cuts the connection as its reply starts. */
  cutReply(match: Match = ""): Promise<void> {
    return new Promise((resolve) => {
      const spring = (link: Link) => void (link.beforeReply = () => resolve(this.#cut(link)));
      this.#traps.push({ match, spring });
    });
  }

  /** Passes nothing either way, and closes nothing, until released: a server that hangs. */
  holdAll(): Hold {
    const { hold, pass } = gate();
    this.#stall = pass;
    return hold;
  }

  /** Cuts every connection, and each new one until `accept`: a server that is down. */
  refuse(): void {
    this.#refusing = true;
    this.cutAll();
  }

  accept(): void {
    this.#refusing = false;
  }

  cutAll(): void {
    for (const link of this.#links) this.#cut(link);
  }

  async close(): Promise<void> {
    this.refuse();
    await new Promise((resolve) => this.#listener.close(resolve));
  }

  #accept(client: Socket): void {
    client.on("error", () => undefined).setNoDelay();
    if (this.#refusing) return void client.resetAndDestroy();
    const server = connect({ port: this.#targetPort, host: LOOPBACK, noDelay: true });
    server.on("error", () => undefined);
    const link: Link = { client, server };
    this.#links.add(link);
    const requests = this.#forward(client, server, (chunk) => this.#inspect(link, chunk));
    const replies = this.#forward(server, client, (chunk) => {
      this.onReply?.(chunk);
      const { beforeReply } = link;
      link.beforeReply = undefined;
      return beforeReply?.();
    });
    void Promise.all([requests, replies]).then(() => this.#links.delete(link));
  }

  #inspect(link: Link, chunk: Buffer): unknown {
    this.onRequest?.(chunk);
    const index = this.#traps.findIndex(({ match }) =>
      typeof match === "string" ? chunk.includes(match) : match(chunk),
    );
    return index < 0 ? undefined : this.#traps.splice(index, 1)[0]?.spring(link);
  }

  /** What was sent before a close still arrives, however late: a held request outlives its sender. */
  async #forward(from: Socket, to: Socket, before: (chunk: Buffer) => unknown): Promise<void> {
    let passed = Promise.resolve();
    from.on("data", (chunk: Buffer) => {
      const due = this.delayMs > 0 ? delay(this.delayMs) : undefined;
      passed = passed.then(async () => {
        await before(chunk);
        await due;
        await this.#stall?.();
        if (to.writable) to.write(chunk);
      });
    });
    await new Promise((resolve) => from.once("close", resolve));
    await passed;
    to.end();
  }

  #cut({ client, server }: Link): void {
    client.destroy();
    server.destroy();
  }
}

function gate(): { hold: Hold; pass: () => Promise<void> } {
  let arrive!: () => void;
  let release!: () => void;
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const released = new Promise<void>((resolve) => (release = resolve));
  const pass = () => {
    arrive();
    return released;
  };
  return { hold: { reached, release }, pass };
}
