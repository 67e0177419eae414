import { expect, test } from "vitest";
import { OAuthTokens } from "../../../src/mailboxes/kafka/oauth-tokens.js";
import { testEnvironment } from "../../support/environment.js";
import { startTokenEndpoint } from "./token-endpoint.js";

test("a token is renewed at half its life, and outlasts its endpoint until it expires", async () => {
  const endpoint = await startTokenEndpoint();
  let nowSeconds = 0;
  const clock = { elapsedMs: () => nowSeconds * 1000 };
  const tokens = new OAuthTokens(endpoint.sasl, 60_000, { ...testEnvironment(), clock });
  const at = (seconds: number) => ((nowSeconds = seconds), tokens.current());

  const [first, shared] = await Promise.all([at(0), at(0)]);
  expect([shared, await at(1799), endpoint.issued]).toEqual([first, first, 1]);
  const second = await at(1800);
  expect(endpoint.issued).toBe(2);

  endpoint.down = true;
  expect(await at(5000)).toBe(second);
  expect(await at(5400)).toMatchObject({ retryable: true, message: expect.stringContaining("503") });
  endpoint.down = false;
  expect([await at(5401), endpoint.issued]).toEqual([expect.any(String), 3]);
});
