import { openApiDocument } from "./openapi.js";
import { defineRoute, type Route } from "./route.js";
import { actorRoutes } from "../service/inspection.js";
import { consoleRoutes } from "./routes/console.js";
import { deadLetterRoutes } from "../service/dead-letters.js";
import { documentRoutes } from "./routes/documents.js";
import { feedRoutes } from "../service/feeds.js";
import { flushRoutes } from "../service/flush.js";
import { healthRoutes } from "./routes/health.js";
import { partitionRoutes } from "../service/partitions.js";
import { readRoutes } from "./routes/read.js";
import { receiptRoutes } from "./routes/receipts.js";
import { writeRoutes } from "./routes/write.js";
import { writerRoutes } from "../service/writers.js";

export const ROUTES: readonly Route[] = [
  ...writeRoutes,
  ...readRoutes,
  ...documentRoutes,
  ...receiptRoutes,
  ...flushRoutes,
  ...writerRoutes,
  ...deadLetterRoutes,
  ...partitionRoutes,
  ...feedRoutes,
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
