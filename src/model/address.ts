export type Key =
  | { readonly kind: "string"; readonly text: string }
  | { readonly kind: "int64"; readonly value: bigint }
  | { readonly kind: "bytes"; readonly bytes: Buffer }
  | { readonly kind: "opaque"; readonly type: string; readonly bytes: Buffer };

export interface Address {
  /** The canonical spelling. One document has exactly one. */
  readonly uri: string;
  readonly store: string;
  /** The collection or index, as it is spelt in `uri`: escaped segments joined by `/`. */
  readonly path: string;
  /** The same, unescaped. */
  readonly segments: readonly string[];
  readonly key: Key;
}
