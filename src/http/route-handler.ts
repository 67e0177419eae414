import type { Socket } from "node:net";
import type { FastifyError, FastifyReply, FastifyRequest } from "fastify";
import { Failure } from "../model/failure.js";
import type { Lease } from "../model/memory-budget.js";
import { RequestProblem } from "../model/wire/request-context.js";
import { NOT_ON_A_WORKER } from "../service/admission.js";
import { PACED_BYTES } from "../service/paced-coding.js";
import { bugFailure } from "../service/refusal.js";
import type { Services } from "../service/services.js";
import type { Access } from "./access.js";
import type { Gateway } from "./gateway/gateway.js";
import { type Answer, Encoded, type RouteRequest } from "./message.js";
import { Problem, problemOf } from "./problem.js";
import type { Route } from "./route.js";
import { BadRequest, bodyEncoding, routeRequest } from "./route-request.js";
import type { Transfers } from "./transfers.js";

/** For a body without documents. */
const MAX_SMALL_BODY_BYTES = 1024 * 1024;

/**
 * The steps of a request, in the order in which Fastify takes them: `refusal` when its headers have come, `parse`, and
 * after validation `handle`. Every write passes here, so they use callbacks, and no promise but the route's own.
 */
export class RouteHandler {
  readonly #services: Services;
  readonly #gateway: Gateway | undefined;
  readonly #access: Access;
  readonly #transfers: Transfers;
  /** A large body is parsed over many turns, so the requests that are pipelined behind it wait for its answer. */
  readonly #behindLarge = new WeakMap<Socket, (() => void)[]>();

  constructor(services: Services, gateway: Gateway | undefined, access: Access, transfers: Transfers) {
    this.#services = services;
    this.#gateway = gateway;
    this.#access = access;
    this.#transfers = transfers;
  }

  /** Why the request's body is not worth receiving. */
  refusal(route: Route, request: FastifyRequest): Problem | undefined {
    const refusal = this.#access.refusal(request.headers, route.scope) ?? this.#notAdmitted(route, 0);
    if (refusal) return refusal;
    const declared = route.bringsWork && Number(request.headers["content-length"]);
    const overBudget = declared && declared > PACED_BYTES && this.#services.admission.forecast(declared);
    if (overBudget && declared <= this.#services.requestContext.limits.maxRequestBytes)
      return problemOf(overBudget);
    const noRoom = route.bringsWork && this.#transfers.refusal();
    if (noRoom) this.#services.admission.refused.transfers++;
    if (noRoom || !(route.body ?? route.rawBody)) return noRoom;
    const encoding = bodyEncoding(route, request);
    if (encoding instanceof Problem) return encoding;
    request.encoding = encoding;
    return undefined;
  }

  /**
   * Fastify's stock parsers would not count a body against `http.max_transfer_bytes`. A problem is given as the body: on
   * an error Fastify hangs up, and a client that is still sending would never see why.
   */
  parse(request: FastifyRequest, done: (body?: unknown) => void): void {
    const { route } = request;
    if (!route?.body && !route?.rawBody) return done();
    const { limits } = this.#services.requestContext;
    const maxBytes = route.rawBody ? limits.maxRequestBytes : MAX_SMALL_BODY_BYTES;
    this.#transfers.receive(request.raw, maxBytes, (bytes) => {
      if (bytes instanceof Problem) return done(bytes);
      request.bytes = bytes;
      let body: unknown;
      try {
        if (route.body && bytes.length > 0) body = JSON.parse(bytes.toString());
      } catch (error) {
        body = new Problem(400, `The body is not valid JSON: ${(error as Error).message}`);
      }
      done(body);
    });
  }

  handle(route: Route, request: FastifyRequest, reply: FastifyReply): void {
    const { length } = request.bytes;
    const refusal = this.#notAdmitted(route, length);
    if (refusal) return this.send(reply, refusal);
    const memory = route.bringsWork && this.#services.admission.reserve(length);
    if (memory instanceof Failure) return this.send(reply, memory);
    this.#start(route, request, reply, memory, this.#services.admission.enter(route));
  }

  #start(
    route: Route,
    request: FastifyRequest,
    reply: FastifyReply,
    memory: Lease | undefined,
    awaited: boolean,
  ): void {
    const { socket } = request.raw;
    const held = this.#behindLarge.get(socket);
    if (held) return void held.push(() => this.#start(route, request, reply, memory, awaited));
    const followers: (() => void)[] | undefined = request.bytes.length > PACED_BYTES ? [] : undefined;
    if (followers) this.#behindLarge.set(socket, followers);
    const finish = (settled: Answer): void => {
      memory?.release();
      this.send(reply, settled);
      if (awaited) this.#services.admission.leave();
      if (!followers) return;
      this.#behindLarge.delete(socket);
      for (const start of followers) start();
    };
    let answer;
    try {
      answer = this.#dispatch(route, routeRequest(route, request, memory));
    } catch (error) {
      answer = this.#bug(error, route);
    }
    if (answer instanceof Promise) answer.then(finish, (error: unknown) => finish(this.#bug(error, route)));
    else finish(answer);
  }

  /** For what a step threw or refused, and what Fastify itself cannot route or read. */
  fail(error: FastifyError, reply: FastifyReply): void {
    const { statusCode = 500 } = error;
    if (error instanceof BadRequest) this.send(reply, error.problem);
    else if (statusCode < 500) this.refuse(reply, new Problem(statusCode, error.message));
    else this.send(reply, this.#bug(error, reply.request.route));
  }

  /** Answers a request that reached no route. Only a caller with a token learns why. */
  refuse(reply: FastifyReply, problem: Problem): void {
    this.send(reply, this.#access.refusal(reply.request.headers, "any") ?? problem);
  }

  send(reply: FastifyReply, answer: Answer): void {
    const { route, startedMs } = reply.request;
    const { admission, environment, metrics } = this.#services;
    const { status, contentType, headers = {}, body } = this.#encode(answer, route);
    if (admission.closed) reply.raw.setHeader("connection", "close");
    if (route?.rawBody) {
      // Fastify's `send` has nothing to add to an encoded answer, and costs a tenth of a small write.
      const length = Buffer.byteLength(body);
      const response = reply.hijack().raw;
      response.writeHead(status, { "content-type": contentType, "content-length": length, ...headers });
      // `end(body)` would add an empty chunk, and so turn one plain write into a gathered one.
      response.socket?.cork();
      response.write(body);
      response.socket?.uncork();
      response.end();
    } else {
      // Without a serializer, Fastify would add a charset to the type of a problem document.
      void reply.code(status).type(contentType).headers(headers).serializer(String).send(body);
    }
    this.#transfers.sending(reply.raw, body.length);
    const seconds = route ? (environment.clock.elapsedMs() - startedMs) / 1000 : 0;
    metrics.requestSeconds.observe({ route: nameOf(route), status }, seconds);
  }

  #notAdmitted(route: Route, receivedBytes: number): Problem | undefined {
    const failure = this.#services.admission.refusal(route, receivedBytes);
    if (failure === NOT_ON_A_WORKER) return new Problem(421, failure.message);
    return failure && problemOf(failure, 503);
  }

  #dispatch(route: Route, request: RouteRequest): Answer | Promise<Answer> {
    const { forward } = route;
    const gateway = this.#gateway;
    if (gateway && route.handleAtGateway) return route.handleAtGateway(request, gateway, this.#services);
    if (gateway && forward)
      return gateway.forward(request, forward.store(request), forward.waitsMs?.(request));
    return route.handle(request, this.#services);
  }

  #bug(error: unknown, route?: Route): Problem {
    const { logger } = this.#services.environment;
    logger.error({ err: error, route: nameOf(route) }, "A request failed on a bug");
    const writes = route?.scope === "write" || (route?.scope === "admin" && route.method !== "GET");
    return problemOf(bugFailure(writes), 500);
  }

  #encode(answer: Answer, route: Route | undefined): Encoded {
    if (answer instanceof Encoded) return answer as Encoded;
    if (answer instanceof Failure) return problemOf(answer).encoded;
    if (answer instanceof Problem) return answer.encoded;
    if (answer instanceof RequestProblem) {
      const code = answer.status === 413 ? "RESOURCE_EXHAUSTED" : "INVALID_ARGUMENT";
      return new Problem(answer.status, answer.message, { code, field: answer.field }).encoded;
    }
    try {
      return new Encoded(JSON.stringify(answer));
    } catch (error) {
      return this.#bug(error, route).encoded;
    }
  }
}

function nameOf(route: Route | undefined): string {
  return route ? `${route.method} ${route.path}` : "other";
}
