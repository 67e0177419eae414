import type { Native } from "../../native.js";
import type { SearchCluster } from "../search-cluster.js";
import type { SourceCodec } from "../source-codec.js";
import { Execution } from "./native-execute.js";
import { NativeSearches } from "./native-searches.js";

export function searchNative(cluster: SearchCluster, codec: SourceCodec): Native {
  const searches = new NativeSearches(cluster, codec);
  return {
    query: (command, options) => searches.query(command, options),
    count: (command) => searches.count(command),
    scan: (command, options) => searches.scan(command, options),
    execute: (command, maxBytes) => new Execution(cluster, codec, maxBytes).run(command),
  };
}
