import { z } from "zod";
import { consoleFiles } from "../console/files.js";
import { Problem } from "../problem.js";
import { defineRoute, type Route } from "../route.js";

/** Public, since they are the same everywhere. The page asks for a token, and gets its data from the other routes. */
export const consoleRoutes: Route[] = [
  defineRoute({
    method: "GET",
    path: "/",
    summary: "The console",
    scope: "public",
    handle: async () => (await consoleFiles()).page,
  }),
  defineRoute({
    method: "GET",
    path: "/console/:file",
    summary: "One of the console's static files",
    scope: "public",
    params: z.object({ file: z.string() }),
    handle: async ({ params }) =>
      (await consoleFiles()).assets.get(params.file) ?? new Problem(404, "The console has no such file."),
  }),
];
