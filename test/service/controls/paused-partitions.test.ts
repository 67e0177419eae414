import { expect, test } from "vitest";
import { runSluice } from "../../support/sluice-process.js";
import { withOrders } from "./rig.js";

test("the list of partitions says once why those of a source are suspended", async () => {
  const sluice = await withOrders();
  await sluice.control("pause");
  const { stdout } = await runSluice(["partition", "list", "--url", sluice.url]);
  expect(stdout.split("\n\n")[1]).toBe(
    "The source orders is paused. To go on: sluice source resume orders\n",
  );
});
