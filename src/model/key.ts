/** The last part of an address. */
export type Key =
  | { readonly kind: "string"; readonly text: string }
  | { readonly kind: "int64"; readonly value: bigint }
  | { readonly kind: "bytes"; readonly bytes: Buffer }
  | { readonly kind: "opaque"; readonly type: string; readonly bytes: Buffer };
