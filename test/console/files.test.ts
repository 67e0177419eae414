import { expect, test } from "vitest";
import { serve } from "../http/harness.js";

test("the console's files need no token, carry a strict policy, and are all that the route serves", async () => {
  const { get } = await serve({ http: { tokens: [{ token: "secret", scopes: ["read"] }] } });
  for (const path of ["/", "/console/main.js", "/console/icon.svg", "/console/uPlot.esm.js"]) {
    const { status, headers } = await get(path);
    const policy = headers["content-security-policy"];
    expect([path, status, headers["x-content-type-options"]]).toEqual([path, 200, "nosniff"]);
    expect(policy).toMatch(/^default-src 'none'.*frame-ancestors 'none'.*require-trusted-types-for/);
    expect(policy).not.toMatch(/unsafe|\*|https?:|data:/);
  }
  for (const name of ["missing.js", "tsconfig.json", "..%2Ffiles.js", "__proto__"]) {
    expect([name, (await get(`/console/${name}`)).status]).toEqual([name, 404]);
  }
});
