import { ESLint } from "eslint";
import tseslint from "typescript-eslint";
import { describe, expect, it } from "vitest";

// The real configuration, less the rules that need the file to exist.
const eslint = new ESLint({ overrideConfig: tseslint.configs.disableTypeChecked });

async function complaints(filePath, source) {
  const [result] = await eslint.lintText(source, { filePath });
  return result.messages.map(({ message }) => message);
}

describe("the import rules", () => {
  it.each([
    ["src/model/a.ts", 'import "../storage/store.js";', "model may not import storage"],
    ["src/actors/a.ts", 'export * from "../http/route.js";', "actors may not import http"],
    ["src/storage/search/a.ts", 'await import("../../actors/a.js");', "storage may not import actors"],
    ["src/client/a.ts", 'export type A = import("../http/a.js").A;', "client may not import http"],
    ["src/lua/a.ts", 'export type { A } from "../storage/store.js";', "lua may not import storage"],
    ["src/service/a.ts", 'import "../http/problem.js";', "service may not import http"],
    ["src/cli/a.ts", 'import "kafkajs";', "belongs in src/mailboxes/kafka"],
    ["src/storage/a.ts", 'import "mongodb/lib/index.js";', "belongs in src/storage/mongodb"],
    ["src/storage/mongodb/a.ts", 'import "@elastic/transport";', "belongs in src/storage/search"],
    [
      "src/actors/a.ts",
      'import "../storage/mongodb/mongo-store.js";',
      "Only the configuration chooses an adapter",
    ],
    ["src/cli/a.ts", 'import "../../test/support/names.js";', "imports only from src"],
    ["src/actors/a.ts", "export const now = Date.now();", "from Environment"],
    ["src/actors/a.ts", "setTimeout(console.log, 1);", "from Environment"],
    ["src/actors/a.ts", "export const out = new ByteWriter();", "reused()"],
    ["src/model/a.ts", "export const [out] = [new ByteWriter()];", "reused()"],
  ])("refuse in %s: %s", async (file, source, reason) => {
    expect(await complaints(file, source)).toEqual([expect.stringContaining(reason)]);
  });

  it.each([
    ["src/cli/a.ts", 'import "../storage/mongodb/mongo-store.js";'],
    ["src/actors/a.ts", 'import "../storage/store.js";'],
    ["src/storage/mongodb/a.ts", 'import "mongodb"; import "../store.js"; import "../../model/a.js";'],
    ["src/mailboxes/embedded/a.ts", 'import "lmdb";'],
  ])("allow in %s: %s", async (file, source) => {
    expect(await complaints(file, source)).toEqual([]);
  });
});
