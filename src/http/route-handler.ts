import type { ServerResponse } from "node:http";
import type { FastifyRequest } from "fastify";
import { Failure } from "../model/failure.js";
import { type Encoding, RequestProblem } from "../model/wire/request-context.js";
import type { Access } from "./access.js";
import { Problem, problemOf } from "./problem.js";
import { type Answer, Encoded, type Route } from "./route.js";
import { bodyEncoding, routeRequest } from "./route-request.js";
import { sendEncoded } from "./send-encoded.js";
import type { Services } from "../service/services.js";

const NO_BODY = Buffer.alloc(0);
/** For a body without documents. */
const MAX_SMALL_BODY_BYTES = 1024 * 1024;

const NOT_ON_A_WORKER = new Problem(
  421,
  "This process is a worker and takes no writes. Send them to an engine or a gateway.",
);

/**
 * Takes one route's requests from headers to answer. Every write passes here, so it is all callbacks: no hooks, and
 * no promise but the route's own.
 */
export class RouteHandler {
  readonly #route: Route;
  readonly #services: Services;
  readonly #access: Access;
  readonly #observe: (status: number, elapsedMs: number) => void;
  readonly #maxBodyBytes: number;
  readonly #wrongRole: Problem | undefined;

  constructor(route: Route, services: Services, access: Access) {
    this.#route = route;
    this.#services = services;
    this.#access = access;
    this.#observe = services.metrics.requestObserver(`${route.method} ${route.path}`);
    this.#maxBodyBytes = route.rawBody
      ? services.requestContext.limits.maxRequestBytes
      : MAX_SMALL_BODY_BYTES;
    const writes = route.bringsWork === true && route.scope === "write";
    this.#wrongRole = writes && services.role === "worker" ? NOT_ON_A_WORKER : undefined;
  }

  handle(request: FastifyRequest, response: ServerResponse, startedMs: number): void {
    try {
      this.#admit(request, response, startedMs);
    } catch (error) {
      const problem = this.#bug(error);
      if (response.headersSent) response.destroy();
      else this.#send(response, problem, startedMs);
    }
  }

  #admit(request: FastifyRequest, response: ServerResponse, startedMs: number): void {
    const route = this.#route;
    const { admission, environment } = this.#services;
    const refusal =
      this.#access.refusal(request.headers, route.scope) ??
      this.#wrongRole ??
      (route.bringsWork && admission.refusal(environment.clock.elapsedMs()));
    if (refusal) return this.#send(response, refusal, startedMs);
    if (!route.body && !route.rawBody) return this.#run(request, response, NO_BODY, "json", startedMs);

    const encoding = bodyEncoding(route, request);
    if (encoding instanceof Problem) return this.#send(response, encoding, startedMs);
    admission.transfers.receive(request.raw, this.#maxBodyBytes, (body) => {
      if (body instanceof Problem) this.#send(response, body, startedMs);
      else this.#run(request, response, body, encoding, startedMs);
    });
  }

  #run(
    request: FastifyRequest,
    response: ServerResponse,
    body: Buffer,
    encoding: Encoding,
    startedMs: number,
  ): void {
    const { admission, environment } = this.#services;
    const { bringsWork, scope } = this.#route;
    const late = bringsWork && admission.lateRefusal(environment.clock.elapsedMs(), body.length);
    if (late) return this.#send(response, late, startedMs);
    let answer: Answer | Promise<Answer>;
    try {
      answer = this.#dispatch(request, body, encoding);
    } catch (error) {
      answer = this.#bug(error);
    }
    if (!(answer instanceof Promise)) return this.#send(response, answer, startedMs);
    // A drain also waits for a flush that began before it.
    const awaited = bringsWork ?? (scope === "write" && !admission.closed);
    if (awaited) admission.enter();
    const finish = (settled: Answer): void => {
      this.#send(response, settled, startedMs);
      if (awaited) admission.leave();
    };
    answer.then(finish, (error: unknown) => finish(this.#bug(error)));
  }

  #dispatch(raw: FastifyRequest, body: Buffer, encoding: Encoding): Answer | Promise<Answer> {
    const route = this.#route;
    const request = routeRequest(route, raw, body, encoding);
    if (request instanceof Problem) return request;
    const { gateway } = this.#services;
    if (gateway && route.handleAtGateway) return route.handleAtGateway(request, gateway);
    if (gateway && route.forward) return gateway.forward(route, request);
    return route.handle(request, this.#services);
  }

  #bug(error: unknown): Problem {
    const { method, path, scope } = this.#route;
    this.#services.environment.logger.error(
      { err: error, route: `${method} ${path}` },
      "A request failed on a bug",
    );
    const message = "Sluice failed on a bug of its own. Its log has the details.";
    return problemOf(new Failure("INTERNAL", message, false, scope === "write"), 500);
  }

  #send(response: ServerResponse, answer: Answer, startedMs: number): void {
    const { admission, environment } = this.#services;
    const encoded = answer instanceof Encoded ? (answer as Encoded) : this.#encode(answer);
    if (admission.closed) response.setHeader("connection", "close");
    sendEncoded(response, encoded);
    admission.transfers.sending(response, encoded.body.length);
    this.#observe(encoded.status, environment.clock.elapsedMs() - startedMs);
  }

  #encode(answer: Answer): Encoded {
    if (answer instanceof Failure) return problemOf(answer).encoded;
    if (answer instanceof Problem) return answer.encoded;
    if (answer instanceof RequestProblem) {
      const code = answer.status === 413 ? "RESOURCE_EXHAUSTED" : "INVALID_ARGUMENT";
      return new Problem(answer.status, answer.message, { code, field: answer.field }).encoded;
    }
    try {
      return new Encoded(JSON.stringify(answer));
    } catch (error) {
      return this.#bug(error).encoded;
    }
  }
}
