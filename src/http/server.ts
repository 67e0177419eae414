import { createServer, type RequestListener, type Server, STATUS_CODES } from "node:http";
import { createServer as createTlsServer, Server as TlsServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import {
  fastify,
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
} from "fastify";
import type { Services } from "../service/services.js";
import { Access, type AccessSettings } from "./access.js";
import { Arrivals } from "./arrivals.js";
import type { Gateway } from "./gateway/gateway.js";
import { Problem, PROBLEM_TYPE } from "./problem.js";
import type { Route } from "./route.js";
import { RouteHandler } from "./route-handler.js";
import { zodValidator } from "./route-request.js";
import { Transfers, type TransferSettings } from "./transfers.js";

export interface ServerSettings extends AccessSettings, TransferSettings {
  readonly port: number;
  /** PEM text. */
  readonly tls: { readonly cert: string; readonly key: string; readonly passphrase?: string } | undefined;
  readonly maxConnections: number;
  readonly keepAliveTimeoutMs: number;
}

/** Room for the longest address, escaped once more as a query value. */
const MAX_HEADER_BYTES = 64 * 1024;
const HEADERS_TIMEOUT_MS = 10_000;
/** A pool of callers connects all at once, and a connection that finds the backlog full waits a second. */
const BACKLOG = 4096;
const NO_BYTES = Buffer.alloc(0);

export class HttpServer {
  readonly transfers: Transfers;
  readonly #app: FastifyInstance;
  readonly #settings: ServerSettings;

  constructor(routes: readonly Route[], services: Services, settings: ServerSettings, gateway?: Gateway) {
    const { clock } = services.environment;
    const arrivals = new Arrivals(clock);
    const transfers = (this.transfers = new Transfers(settings, clock, services.admission.budget));
    const handler = new RouteHandler(services, gateway, new Access(settings, services.tokens), transfers);
    const help = "Half-received bodies and half-sent answers";
    services.metrics.sample(() => [transfers]).as([["http_transfer_bytes", help, ({ bytes }) => bytes]]);
    const app = fastify({
      serverFactory: (listener) => nodeServer(listener, settings),
      routerOptions: { maxParamLength: 4096 },
      clientErrorHandler: answerBrokenRequest,
      frameworkErrors: (error, _, reply) => handler.fail(error, reply),
    });
    const notFound = (request: FastifyRequest, reply: FastifyReply): void =>
      handler.refuse(reply, noRoute(app, routes, request, reply));
    app.decorateRequest("startedMs", 0).decorateRequest("encoding", "json").decorateRequest("bytes");
    app.decorateRequest("route");
    app.removeAllContentTypeParsers();
    app.addContentTypeParser("*", (request, _, done) => handler.parse(request, (body) => done(null, body)));
    app.setValidatorCompiler(zodValidator).setNotFoundHandler(notFound);
    app.setErrorHandler<FastifyError>((error, request, reply) =>
      request.is404 ? notFound(request, reply) : handler.fail(error, reply),
    );
    for (const route of routes) {
      const { method, params, query, body } = route;
      // A flush brings no work, but must not pass a write that came before it.
      const queues = route.bringsWork ?? route.scope === "write";
      app.route({
        method,
        url: route.path,
        schema: { ...(params && { params }), ...(query && { querystring: query }), ...(body && { body }) },
        onRequest: [
          (request, _, next) => {
            request.startedMs = clock.elapsedMs();
            request.route = route;
            request.bytes = NO_BYTES;
            if (queues) arrivals.add(next);
            else next();
          },
          (request, reply, next) => {
            const refusal = handler.refusal(route, request);
            if (refusal) return handler.send(reply, refusal);
            // The type has been judged by the route's own rule, and Fastify need not parse it again.
            request.headers["content-type"] = undefined;
            next();
          },
        ],
        preValidation: (request, reply, next) => {
          if (request.body instanceof Problem) return handler.send(reply, request.body);
          // No body says the same as an empty object.
          if (request.bytes.length === 0) request.body = {};
          next();
        },
        handler: (request, reply) => handler.handle(route, request, reply),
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

  /** For the connections that are made from here on. */
  renew({ tls }: ServerSettings): void {
    const { server } = this.#app;
    if (tls && server instanceof TlsServer) server.setSecureContext(tls);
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
    const headers = `connection: close\r\ncontent-type: ${PROBLEM_TYPE}\r\ncontent-length: ${Buffer.byteLength(body)}`;
    socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`);
  }
  socket.destroy();
}
