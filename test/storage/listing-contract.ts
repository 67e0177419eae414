import { expect, test } from "vitest";
import { parsePath } from "../../src/model/address.js";
import { isOversized, type Listed, type PageRequest } from "../../src/storage/listing.js";
import type { Store } from "../../src/storage/store.js";
import { at, fresh, helpersFor, ok } from "./store-fixtures.js";

const LONG = `a-${"x".repeat(300)}`;
const TEXTS = ["a", "a-1", "a-2", "a.c", "abc", "a%2F%C3%A9", "A", "b", "~sink~a", LONG];
const KEYS = [...TEXTS.map((text) => `s:${text}`), "i:7", "i:-7", "b:YQ", "oid:0123456789abcdef01234567"];

/** What every Store's listing does. Call it inside a `describe`. */
export function listingContract(store: () => Store, freshPath: () => Promise<string>): void {
  const { insert, overwrite } = helpersFor(store);
  const place = (path: string) => ok(parsePath(`sink://test/${path}`));
  const ask = async (path: string, request: Partial<PageRequest>) =>
    ok(
      await store().listing.page(place(path), {
        prefix: "",
        after: undefined,
        limit: 3,
        maxBytes: 2 ** 20,
        ...request,
      }),
    );
  const pagesOf = async (
    path: string,
    request: Partial<PageRequest> = {},
    between?: () => Promise<unknown>,
  ) => {
    const pages: (readonly Listed[])[] = [];
    let after: string | undefined;
    do {
      const page = await ask(path, { ...request, after });
      if (isOversized(page)) throw new Error("oversized");
      expect(page.skipped).toBe(0);
      pages.push(page.documents);
      after = page.position;
      await between?.();
    } while (after !== undefined);
    return pages;
  };
  const urisOf = (pages: (readonly Listed[])[]) => pages.flat().map(({ address }) => address.uri);

  test("a path that was never written is empty", async () => {
    const path = await freshPath();
    expect(await pagesOf(path)).toEqual([[]]);
    expect(await store().listing.count(place(path))).toBe(0);
  });

  test("pages, prefixes and the count show what was committed, without metadata or flagged documents", async () => {
    const path = await freshPath();
    const writes = KEYS.map((key, n) => insert(at(path, key), { n }, fresh(n % 2 ? { marks: "kept" } : {})));
    const flagged = insert(at(path, "s:a-flagged"), {}, fresh({ deleted: true, marks: "m".repeat(500) }));
    await store().commit([...writes, flagged], false);
    await store().commit([insert(at(await freshPath(), "s:a-elsewhere"), {})], false);

    const pages = await pagesOf(path);
    expect(Math.max(...pages.map(({ length }) => length))).toBe(3);
    expect(pages.flat()).toHaveLength(KEYS.length);
    expect(pages.flat()).toEqual(
      expect.arrayContaining(writes.map(({ address, document }) => ({ address, document }))),
    );
    expect(await store().listing.count(place(path))).toBe(KEYS.length);

    for (const [prefix, texts] of [
      ["a-", ["a-1", "a-2", LONG]],
      ["a.", ["a.c"]],
      ["a/é", ["a%2F%C3%A9"]],
      ["~sink~", ["~sink~a"]],
      [LONG.slice(0, -1), [LONG]],
      ["7", []],
      ["\0(", []],
    ] as const) {
      const expected = texts.map((text) => at(path, `s:${text}`).uri);
      expect(urisOf(await pagesOf(path, { prefix, limit: 2 })).sort(), prefix).toEqual(expected);
    }
  });

  test("no document is passed over while others are rewritten", async () => {
    const path = await freshPath();
    const addresses = [..."abcdefg"].map((text) => at(path, `s:${text}`));
    await store().commit(
      addresses.toReversed().map((address) => insert(address, {})),
      false,
    );
    const rewrites = addresses.filter((_, n) => n % 3 === 0);
    const uris = urisOf(
      await pagesOf(path, { limit: 2 }, () =>
        store().commit(
          rewrites.splice(0, 2).map((each) => overwrite(each, { n: 1 })),
          false,
        ),
      ),
    );
    expect(store().listing.inKeyOrder ? uris : [...new Set(uris)].sort()).toEqual(
      addresses.map(({ uri }) => uri),
    );
  });

  test("a page is shortened to its room, and is oversized only if one document is", async () => {
    const path = await freshPath();
    const text = "x ".repeat(10_000);
    await store().commit(
      [..."abcde"].map((key) => insert(at(path, `s:${key}`), { text })),
      false,
    );
    const pages = await pagesOf(path, { limit: 10, maxBytes: 50_000 });
    expect(Math.max(...pages.map(({ length }) => length))).toBeLessThanOrEqual(2);
    expect(new Set(urisOf(pages)).size).toBe(5);
    expect(await ask(path, { maxBytes: 10_000 })).toMatchObject({ kind: "oversized" });
  });

  test("paths come in order, from after a given one", async () => {
    const [first = "", second = ""] = [await freshPath(), await freshPath()].sort();
    for (const path of [first, second]) await store().commit([insert(at(path, "s:a"), {})], false);
    const paths = ok(await store().listing.paths(first.slice(0, -1), 1000));
    expect(paths).toEqual(paths.toSorted());
    expect(paths).toEqual(expect.arrayContaining([first, second]));
    expect(paths.filter((path) => /^(~sluice~|(sluice_internal|admin|config|local)\/)/.test(path))).toEqual(
      [],
    );
    expect(await store().listing.paths(first, 1)).toEqual([paths[paths.indexOf(first) + 1]]);
  });
}
