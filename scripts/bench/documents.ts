import { createHash } from "node:crypto";

/** Every document of the benchmark has the counter `n`, by which it is checked. */
export type MakeDocument = (key: number, n: number) => { n: number };

/** Distinct texts that do not compress away. With them a document is 1 KiB. */
const PADDINGS = Array.from({ length: 1021 }, (_, index) =>
  createHash("shake256", { outputLength: 738 }).update(String(index)).digest("base64url"),
);

export const idOf = (key: number): string => `k${key}`;

export const counterDocument: MakeDocument = (key, n) => ({ n, padding: PADDINGS[key % PADDINGS.length] });

const priceAt = (day: number) => ({ amount: 129.5 + day, currency: "EUR", day });

/** 100 values on three levels. */
export const productDocument: MakeDocument = (key, n) => ({
  n,
  title: `Trail running shoe, model ${key}`,
  description: "A light shoe for long days on rough ground, with a rock plate and a lugged sole. ".repeat(3),
  brand: { id: 4711, name: "Northpath", country: "PT" },
  active: true,
  updated_at: "2024-05-01T12:00:00Z",
  rating: { mean: 4.4, count: 1832 },
  tags: ["shoes", "running", "trail", "outdoor", "unisex", "vegan", "waterproof", "new", "light", "sale"],
  prices: Array.from({ length: 10 }, (_, day) => priceAt(day)),
  variants: Array.from({ length: 10 }, (_, index) => ({
    sku: `SKU-${index}`,
    size: 36 + index,
    colour: index % 2 ? "slate" : "moss",
    stock: 20,
    weight: 0.27 + index / 100,
  })),
});

export const PRODUCT_UPDATE = {
  title: "Trail running shoe, second edition",
  tags: ["sale", "bestseller"],
  prices: [priceAt(10)],
  sku: "SKU-7",
  stock: 12,
};
