import { openApiDocument } from "./openapi.js";
import { defineRoute, type Route } from "./route.js";
import { actorRoutes } from "./routes/actors.js";
import { consoleRoutes } from "./routes/console.js";
import { controlRoutes } from "./routes/controls.js";
import { deadLetterRoutes } from "./routes/dead-letters.js";
import { documentRoutes } from "./routes/documents.js";
import { healthRoutes } from "./routes/health.js";
import { listingRoutes } from "./routes/listing.js";
import { nativeRoutes } from "./routes/native.js";
import { readRoutes } from "./routes/read.js";
import { streamRoutes } from "./routes/streams.js";
import { topicRoutes } from "./routes/topics.js";
import { writeRoutes } from "./routes/write.js";
import { writerRoutes } from "./routes/writers.js";

export const ROUTES: readonly Route[] = [
  ...writeRoutes,
  ...readRoutes,
  ...documentRoutes,
  ...listingRoutes,
  ...nativeRoutes,
  ...streamRoutes,
  ...controlRoutes,
  ...topicRoutes,
  ...writerRoutes,
  ...deadLetterRoutes,
  ...actorRoutes,
  ...healthRoutes,
  ...consoleRoutes,
  defineRoute({
    method: "GET",
    path: "/openapi.json",
    summary: "This API, as OpenAPI 3.1",
    scope: "read",
    handle: (_, { version }) => openApiDocument(ROUTES, version),
  }),
];
