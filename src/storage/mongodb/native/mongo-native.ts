import { Failure } from "../../../model/failure.js";
import type { Native, NativeCommand } from "../../native.js";
import type { Connection } from "../mongo-call.js";
import type { Reach } from "../mongo-listing.js";
import { type Bounds, type ReadCommand, readCommand } from "./command-reader.js";
import { execute } from "./native-execute.js";
import { countMatches, QueryCall, queryPage, seekPage } from "./native-reads.js";

export function mongoNative(connection: Connection, metadataField: string, reach: Reach): Native {
  const serving =
    <Rest extends unknown[], Answer>(
      serve: (call: QueryCall, command: ReadCommand, bounds: Bounds, ...rest: Rest) => Promise<Answer>,
    ) =>
    async (given: NativeCommand, ...rest: Rest): Promise<Answer | Failure> => {
      const command = readCommand(given, reach);
      if (command instanceof Failure) return command;
      const bounds = { database: command.database, metadataField, reach };
      return serve(new QueryCall(connection, command), command, bounds, ...rest);
    };
  return {
    query: serving(queryPage),
    count: serving(countMatches),
    scan: serving(seekPage),
    execute: serving(execute),
  };
}
