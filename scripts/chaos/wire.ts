import { setTimeout as delay } from "node:timers/promises";
import { TcpProxy } from "../../test/support/tcp-proxy.js";
import { waitFor } from "../servers/wait-for.js";
import type { Fault } from "./fault.js";
import { STALL_MS } from "./timeouts.js";

type Matcher = (chunk: Buffer) => boolean;

/** A proxy in front of each node of one cluster. */
export class Wire implements AsyncDisposable {
  readonly proxies: readonly TcpProxy[];

  private constructor(proxies: readonly TcpProxy[]) {
    this.proxies = proxies;
  }

  /**
   * Where nodes tell their clients of each other, `spell` gives the bytes by which they name a port. Replies then
   * name the proxies instead.
   */
  static async before(ports: readonly number[], spell?: (port: number) => Buffer): Promise<Wire> {
    const proxies = await Promise.all(ports.map((port) => TcpProxy.start(port)));
    const renames = spell
      ? ports.map((port, index) => [spell(port), spell(proxies[index]!.port)] as const)
      : [];
    for (const proxy of proxies) {
      proxy.onReply = (chunk) => {
        for (const [from, to] of renames) {
          for (let at = 0; (at = chunk.indexOf(from, at)) >= 0; at += from.length) to.copy(chunk, at);
        }
      };
    }
    return new Wire(proxies);
  }

  get addresses(): string[] {
    return this.proxies.map(({ address }) => address);
  }

  /** A few requests take effect, and their replies never arrive. */
  cutting(kind: string, match: Matcher): Fault {
    return {
      kind,
      lane: "network",
      inject: async (random) => {
        for (let cuts = random.between(1, 4); cuts > 0; cuts--)
          await this.#spring(kind, match, (proxy, first) => proxy.cutReply(first));
      },
    };
  }

  /** A few requests reach the server late, perhaps after their sender has given up or died. */
  delaying(kind: string, match: Matcher): Fault {
    return {
      kind,
      lane: "network",
      inject: async (random) => {
        const releases: (() => void)[] = [];
        for (let holds = random.between(1, 3); holds > 0; holds--) {
          await this.#spring(kind, match, (proxy, first) => {
            const hold = proxy.holdRequest(first);
            releases.push(hold.release);
            return hold.reached;
          });
        }
        await delay(random.between(...STALL_MS));
        for (const release of releases) release();
      },
    };
  }

  /** Sets a trap on every proxy, of which only the first to see a match springs. */
  async #spring(kind: string, match: Matcher, trap: (proxy: TcpProxy, first: Matcher) => Promise<void>) {
    let sprung = false;
    // The reply to a trapped request may never come, because another fault has taken its server.
    for (const proxy of this.proxies) void trap(proxy, (chunk) => !sprung && (sprung = match(chunk)));
    await waitFor(`a request for ${kind}`, () => sprung, { intervalMs: 10 });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.proxies.map((proxy) => proxy.close()));
  }
}
