import { createServer, METHODS, type RequestListener, type Server, STATUS_CODES } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import {
  fastify,
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
} from "fastify";
import { Access, type AccessSettings } from "./access.js";
import { Arrivals } from "./arrivals.js";
import { IncomingRequest } from "./incoming-request.js";
import { Problem, PROBLEM_TYPE } from "./problem.js";
import type { Route } from "./route.js";
import { RouteHandler } from "./route-handler.js";
import { sendEncoded } from "./send-encoded.js";
import type { Services } from "../service/services.js";

export interface ServerSettings extends AccessSettings {
  readonly port: number;
  /** PEM text. */
  readonly tls: { readonly cert: string; readonly key: string; readonly passphrase?: string } | undefined;
  readonly maxConnections: number;
  readonly transferTimeoutMs: number;
  readonly keepAliveTimeoutMs: number;
}

/** Room for the longest address, escaped once more as a query value. */
const MAX_HEADER_BYTES = 64 * 1024;
const HEADERS_TIMEOUT_MS = 10_000;
/** A pool of callers connects all at once, and a connection that finds the backlog full waits a second. */
const BACKLOG = 4096;

export class HttpServer {
  readonly #app: FastifyInstance;
  readonly #settings: ServerSettings;

  constructor(routes: readonly Route[], services: Services, settings: ServerSettings) {
    const access = new Access(settings);
    const arrivals = new Arrivals(services.environment.clock);
    const observe = services.metrics.requestObserver("other");
    const refuse = (request: FastifyRequest, reply: FastifyReply, answer: Problem): void => {
      const { encoded } = access.refusal(request.headers, "any") ?? answer;
      sendEncoded(reply.hijack().raw, encoded);
      observe(encoded.status, 0);
    };
    const onError = (error: FastifyError, request: FastifyRequest, reply: FastifyReply): void => {
      const status = error.statusCode ?? 500;
      if (status >= 500) services.environment.logger.error({ err: error }, "A request failed on a bug");
      refuse(request, reply, new Problem(status, status < 500 ? error.message : "The log has the details."));
    };
    const app = fastify({
      serverFactory: (listener) => nodeServer(listener, settings),
      routerOptions: { maxParamLength: 4096 },
      clientErrorHandler: answerBrokenRequest,
      frameworkErrors: onError,
    });
    // A route reads its own body, once it knows that it will take the request.
    for (const method of app.supportedMethods.filter((known) => METHODS.includes(known)))
      app.addHttpMethod(method, { hasBody: false, overrideExisting: true });
    app.setErrorHandler(onError);
    app.setNotFoundHandler((request, reply) => refuse(request, reply, noRoute(app, routes, request, reply)));
    for (const route of routes) {
      const handler = new RouteHandler(route, services, access);
      // A flush brings no work, but must not pass a write that came before it.
      const queues = route.bringsWork ?? route.scope === "write";
      app.route({
        method: route.method,
        url: route.path,
        handler: (request, reply) => {
          const response = reply.hijack().raw;
          const startedMs = services.environment.clock.elapsedMs();
          if (queues) arrivals.add(() => handler.handle(request, response, startedMs));
          else handler.handle(request, response, startedMs);
        },
      });
    }
    app.server.on("connection", () => arrivals.connected());
    this.#app = app;
    this.#settings = settings;
  }

  /** Gives the URL. Rejects with the system's error when the address cannot be bound. */
  async listen(): Promise<string> {
    const { host, port, tls } = this.#settings;
    const { server } = this.#app;
    await this.#app.ready();
    await new Promise<void>((resolve, reject) => {
      server.once("error", reject).listen({ host, port, backlog: BACKLOG }, resolve);
    });
    const bound = (server.address() as AddressInfo).port;
    return `${tls ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${bound}`;
  }

  /** Stops listening, and hangs up on the clients that have not taken their answers within `graceMs`. */
  async close(graceMs: number): Promise<void> {
    const { server } = this.#app;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, graceMs);
      server.close(() => {
        clearTimeout(timer);
        resolve();
      });
    });
    server.closeAllConnections();
  }
}

function nodeServer(listener: RequestListener, settings: ServerSettings): Server {
  const headersTimeout = Math.min(HEADERS_TIMEOUT_MS, settings.transferTimeoutMs);
  const options = {
    IncomingMessage: IncomingRequest,
    maxHeaderSize: MAX_HEADER_BYTES,
    headersTimeout,
    requestTimeout: settings.transferTimeoutMs,
    keepAliveTimeout: settings.keepAliveTimeoutMs,
    connectionsCheckingInterval: Math.min(1000, headersTimeout),
  };
  const server = settings.tls
    ? createTlsServer({ ...options, ...settings.tls, handshakeTimeout: headersTimeout }, listener)
    : createServer(options, listener);
  server.maxConnections = settings.maxConnections;
  return server;
}

function noRoute(
  app: FastifyInstance,
  routes: readonly Route[],
  request: FastifyRequest,
  reply: FastifyReply,
): Problem {
  const methods = [...new Set(routes.map(({ method }) => method))];
  const allowed = methods.filter((method) => app.findRoute({ method, url: request.url }) !== null).join(", ");
  if (allowed === "") return new Problem(404, "There is no such route. /openapi.json lists them.");
  reply.raw.setHeader("allow", allowed);
  return new Problem(405, `This route takes ${allowed}, not ${request.method}.`);
}

const BROKEN_REQUESTS: Readonly<Record<string, Problem>> = {
  ERR_HTTP_REQUEST_TIMEOUT: new Problem(408, "The request did not arrive in time (http.transfer_timeout).", {
    code: "DEADLINE_EXCEEDED",
    retryable: true,
  }),
  HPE_HEADER_OVERFLOW: new Problem(431, `The path and headers are over ${MAX_HEADER_BYTES} bytes.`),
};

function answerBrokenRequest(error: NodeJS.ErrnoException, socket: Socket): void {
  const problem = BROKEN_REQUESTS[error.code ?? ""] ?? new Problem(400, "The request is not valid HTTP/1.1.");
  const { status, body } = problem.encoded;
  if (socket.writable && socket.writableLength === 0) {
    const headers = `connection: close\r\ncontent-type: ${PROBLEM_TYPE}\r\ncontent-length: ${body.length}`;
    socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body.toString()}`);
  }
  socket.destroy();
}
