import { describeOn, servers } from "../../support/servers.js";
import { mongoFixture } from "./mongo-fixtures.js";
import { storeContract } from "../store-contract.js";

for (const server of ["mongodb8", "mongodb7"] as const) {
  describeOn([server], `the Store contract on ${server}`, () => {
    storeContract(mongoFixture(() => servers[server].uri));
  });
}
