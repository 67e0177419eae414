import { openSearchSite } from "../../scripts/release/sites/search.js";
import { describeOn } from "../support/servers.js";
import { carriesOn, RELEASES } from "./carries-on.js";

for (const release of RELEASES) {
  describeOn(["opensearch"], `the search indices of release ${release}`, () => {
    carriesOn(release, "search", openSearchSite);
  });
}
