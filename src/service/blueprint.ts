// The shape of the pipeline: which parts there are, and which passes its work to which. It has no live figure.

export const NODE_KINDS = [
  "topic",
  "store",
  "source",
  "program",
  "collection",
  "view",
  "feed",
  "output",
] as const;

export type NodeKind = (typeof NODE_KINDS)[number];

export interface BlueprintNode {
  /** The same in every process. */
  readonly id: string;
  readonly kind: NodeKind;
  readonly name: string;
  readonly store: string | null;
  /** Of a collection or a view, as sink://store/path. A source's placeholders stay in it. */
  readonly path: string | null;
}

export interface Edge {
  readonly from: string;
  readonly to: string;
}

export class Blueprint {
  readonly #nodes = new Map<string, BlueprintNode>();
  readonly #edges = new Map<string, Edge>();

  get nodes(): BlueprintNode[] {
    return [...this.#nodes.values()];
  }

  get edges(): Edge[] {
    return [...this.#edges.values()];
  }

  /** Gives its id. Where a node of that id is there already, it stays as it is. */
  add(kind: NodeKind, name: string, more: Partial<Omit<BlueprintNode, "kind" | "name">> = {}): string {
    const { id = idOf(kind, name), store = null, path = null } = more;
    if (!this.#nodes.has(id)) this.#nodes.set(id, { id, kind, name, store, path });
    return id;
  }

  /** A view is the collection that holds its rows, so whatever reads that collection reads the view. */
  addPath(path: string, viewName?: string): string {
    const [, , store = "", ...segments] = path.split("/");
    const more = { id: idOf("collection", path), store, path };
    return this.add(viewName === undefined ? "collection" : "view", viewName ?? segments.join("/"), more);
  }

  has(id: string): boolean {
    return this.#nodes.has(id);
  }

  /** Each to the next. */
  connect(...ids: string[]): void {
    ids.reduce((from, to) => {
      if (from !== to) this.#edges.set(`${from} ${to}`, { from, to });
      return to;
    });
  }
}

export function idOf(kind: NodeKind, name: string): string {
  return `${kind}:${name}`;
}
