import { storeContract } from "../store-contract.js";
import { describeOnBoth } from "./search-fixtures.js";

describeOnBoth("the Store contract", (cluster) => {
  storeContract({
    open: () => cluster.open(),
    freshPath: () => cluster.name(),
  });
});
