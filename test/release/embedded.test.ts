import { describe } from "vitest";
import { openEmbeddedSite } from "../../scripts/release/sites/embedded.js";
import { carriesOn, RELEASES } from "./carries-on.js";

describe.each(RELEASES)("the embedded Store and Log of release %s", (release) => {
  carriesOn(release, "embedded", openEmbeddedSite);
});
