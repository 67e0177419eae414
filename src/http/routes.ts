import { openApiDocument } from "./openapi.js";
import { defineRoute, type Route } from "./route.js";
import { actorRoutes } from "./routes/actors.js";
import { documentRoutes } from "./routes/documents.js";
import { healthRoutes } from "./routes/health.js";
import { readRoutes } from "./routes/read.js";
import { writeRoutes } from "./routes/write.js";

export const ROUTES: readonly Route[] = [
  ...writeRoutes,
  ...readRoutes,
  ...documentRoutes,
  ...actorRoutes,
  ...healthRoutes,
  defineRoute({
    method: "GET",
    path: "/openapi.json",
    summary: "This API, as OpenAPI 3.1",
    scope: "read",
    handle: (_, { version }) => openApiDocument(ROUTES, version),
  }),
];
