import { type Address, parseAddress, type StorePath } from "../../model/address.js";
import { type Listed, type Listing, PageFill } from "../listing.js";
import type { Stored } from "../store.js";

/** The listing of a Store in memory. `homeOf` gives the path for which an alias stands. */
export function memoryListing(
  entries: () => { readonly uri: string; readonly stored: Stored }[],
  homeOf: (path: string) => string,
): Listing {
  const live = () =>
    entries()
      .filter(({ stored }) => !stored.metadata?.deleted)
      .map(({ uri, stored }) => ({ address: parseAddress(uri) as Address, document: stored.document }));
  const under = ({ store, path }: StorePath): Listed[] =>
    live()
      .filter(({ address }) => address.store === store && address.path === homeOf(path))
      .map(({ address: { uri }, document }) => ({
        address: parseAddress(`sink://${store}/${path}${uri.slice(uri.lastIndexOf("/"))}`) as Address,
        document,
      }))
      .sort((a, b) => (a.address.uri < b.address.uri ? -1 : 1));
  return {
    inKeyOrder: true,
    page(path, { prefix, after = "", limit, maxBytes }) {
      const ahead = under(path).filter(
        ({ address: { uri, key } }) =>
          uri > after && (prefix === "" || (key.kind === "string" && key.text.startsWith(prefix))),
      );
      const fill = new PageFill<Listed>(maxBytes);
      for (const listed of ahead.slice(0, limit))
        if (fill.admits(listed.document.length)) fill.items.push(listed);
      const position = fill.items.length < ahead.length ? fill.items.at(-1)?.address.uri : undefined;
      return Promise.resolve(fill.oversized ?? { documents: fill.items, skipped: 0, position });
    },
    count: (path) => Promise.resolve(under(path).length),
    paths(after, limit) {
      const paths = new Set(live().map(({ address }) => address.path));
      return Promise.resolve(
        [...paths]
          .filter((path) => path > after)
          .sort()
          .slice(0, limit),
      );
    },
  };
}
