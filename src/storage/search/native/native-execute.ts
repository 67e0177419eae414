import { Failure, invalid, tooLarge, withUnknownOutcome } from "../../../model/failure.js";
import type { NativeCommand, NativeReply } from "../../native.js";
import type { SearchCluster } from "../search-cluster.js";
import { classifyReply } from "../search-failures.js";
import type { SourceCodec } from "../source-codec.js";
import { checkEndpoint, onlyReads } from "./allowed-endpoints.js";
import { excluding, hide } from "./hiding.js";
import { IndexReach } from "./index-reach.js";
import { isObject, type JsonObject, listOf, memberOf, parseObject, print, textOf } from "./json-tree.js";
import { assemble, type NativeRequest, readRequest } from "./request-reader.js";
import { checkDocument, creates, guardBulk, guardReindex, guardUpdate, keepMetadata } from "./write-guard.js";

/** A replacement whose caller set no condition is tried again when Sluice's own condition fails. */
const MAX_REPLACEMENT_TRIES = 5;
const HTTP_CONFLICT = 409;
/** These describe the connection, or the body as it was before it was changed. */
const DROPPED_HEADERS =
  /^(connection|keep-alive|transfer-encoding|content-(length|type)|set-cookie|www-authenticate)$/;

/** One Execute: checks what it may reach, makes it keep the metadata, sends it, and hides the metadata in its reply. */
export class Execution {
  readonly #cluster: SearchCluster;
  readonly #codec: SourceCodec;
  readonly #reach: IndexReach;
  readonly #maxBytes: number;

  constructor(cluster: SearchCluster, codec: SourceCodec, maxBytes: number) {
    this.#cluster = cluster;
    this.#codec = codec;
    this.#reach = new IndexReach(cluster, codec.field);
    this.#maxBytes = maxBytes;
  }

  async run(command: NativeCommand): Promise<NativeReply | Failure> {
    const request = readRequest(command, { method: "", path: "" });
    if (request instanceof Failure) return request;
    const refusal = checkEndpoint(request);
    if (refusal) return refusal;
    if (request.index !== undefined && !this.#reach.add(request.index))
      return invalid("The path only excludes indices");
    if (request.endpoint === "_bulk") return this.#bulk(request);
    const barred = (await this.#guard(request)) ?? (await this.#reach.check());
    if (barred) return barred;
    const replaces =
      request.endpoint.startsWith("_doc/") && (request.method === "PUT" || request.method === "POST");
    return replaces ? this.#replace(request) : this.#send(request);
  }

  async #guard(request: NativeRequest): Promise<Failure | undefined> {
    const { index, endpoint, parameters, bodies } = request;
    const [body] = bodies;
    const { field, notFlagged } = this.#codec;
    const reach = this.#reach;
    if (endpoint === "_search/template") return this.#guardTemplate(body);
    switch (endpoint.replace(/\/.*/, "")) {
      case "_doc":
      case "_create":
        return checkDocument(body, field);
      case "_update":
        return guardUpdate(body, field);
      case "_update_by_query":
        return reach.addSearch(body) ?? guardUpdate(body, field);
      case "_reindex": {
        const named = ["source", "dest"].map((side) => reach.add(memberOf(body, side, "index")));
        return guardReindex(body) ?? (named.every(Boolean) ? reach.addLookups(body) : NO_INDEX);
      }
      case "_mget":
      case "_mtermvectors":
        for (const each of [body?.get("parameters"), ...listOf(body?.get("docs"))])
          reach.add(memberOf(each, "_index"));
        return undefined;
      case "_termvectors":
        return void reach.add(body?.get("_index"));
      case "_msearch":
        return this.#guardSearches(request);
      case "_mapping":
        return reach.addLookups(body);
      case "_rank_eval":
        return body?.has("templates") ? invalid("A _rank_eval cannot have templates") : reach.addSearch(body);
    }
    if (endpoint === "_search" && index === undefined && !body?.has("pit")) return NO_INDEX;
    const refusal = reach.addSearch(body);
    // A body takes the place of the parameter `q` in a count, and not in a search.
    if (endpoint === "_search") excluding((bodies[0] ??= new Map()), "post_filter", notFlagged);
    if (endpoint === "_count" && (body || !parameters.has("q")))
      excluding((bodies[0] ??= new Map()), "query", notFlagged);
    return refusal;
  }

  async #guardSearches({ index, endpoint, bodies }: NativeRequest): Promise<Failure | undefined> {
    for (let at = 0; at < bodies.length; at += 2) {
      const [header, body] = bodies.slice(at, at + 2);
      const given = [header?.get("index"), header?.get("indices")].filter((names) => names !== undefined);
      const named =
        given.length > 0
          ? given.every((names) => this.#reach.add(names))
          : index !== undefined || body?.has("pit");
      if (!named) return NO_INDEX;
      const refusal = endpoint === "_msearch" ? this.#reach.addSearch(body) : await this.#guardTemplate(body);
      if (refusal) return refusal;
      if (body && endpoint === "_msearch") excluding(body, "post_filter", this.#codec.notFlagged);
    }
    return undefined;
  }

  /** A template can spell any query, so what the cluster makes of it is checked. */
  async #guardTemplate(template: JsonObject | undefined): Promise<Failure | undefined> {
    const body = print(template ?? new Map());
    const reply = await this.#cluster.send({
      method: "POST",
      path: "/_render/template",
      body,
      repeatable: true,
      maxReplyBytes: this.#maxBytes,
    });
    if (reply.kind !== "answered" || reply.status !== 200) {
      const { failure } = classifyReply(reply);
      return reply.kind === "answered" && [400, 404].includes(reply.status)
        ? invalid(failure.message)
        : failure;
    }
    const rendered = parseObject(reply.body);
    const search = rendered instanceof Failure ? undefined : rendered.get("template_output");
    return isObject(search) ? this.#reach.addSearch(search) : invalid("The template does not make a search");
  }

  async #replace(request: NativeRequest): Promise<NativeReply | Failure> {
    const { index = "", endpoint, parameters, bodies } = request;
    if (!bodies[0] || creates(new Map(parameters))) return this.#send(request);
    const id = decodeURIComponent(endpoint.slice("_doc/".length));
    for (let tries = 1; ; tries++) {
      const [options, source]: [JsonObject, JsonObject] = [new Map(parameters), new Map(bodies[0])];
      const failure = await keepMetadata(this.#cluster, this.#codec, [{ index, id, options, source }], null);
      if (failure) return failure;
      const conditional = new URLSearchParams(
        Array.from(options, ([name, value]): [string, string] => [name, textOf(value) ?? ""]),
      );
      const reply = await this.#send({ ...request, parameters: conditional, bodies: [source] });
      const raced =
        !(reply instanceof Failure) && reply.statusCode === HTTP_CONFLICT && !parameters.has("if_seq_no");
      if (!raced || tries === MAX_REPLACEMENT_TRIES) return reply;
    }
  }

  async #bulk(request: NativeRequest): Promise<NativeReply | Failure> {
    const replacements = guardBulk(request.bodies, request.index, this.#codec.field, (name) =>
      this.#reach.add(name),
    );
    if (replacements instanceof Failure) return replacements;
    const failure =
      (await this.#reach.check()) ??
      (await keepMetadata(this.#cluster, this.#codec, replacements, request.parameters.get("routing")));
    if (failure) return failure;
    const created = replacements.filter(({ options }) => creates(options));
    // The reply names each item by what was done, and its caller looks for what it asked.
    const rename = (answer: JsonObject): void => {
      const items = listOf(answer.get("items"));
      for (const { item } of request.parameters.has("filter_path") ? [] : created) {
        const outcome = memberOf(items[item], "create");
        if (outcome) items[item] = new Map([["index", outcome]]);
      }
    };
    return this.#send(request, created.length > 0 ? rename : undefined);
  }

  async #send(request: NativeRequest, amend?: (answer: JsonObject) => void): Promise<NativeReply | Failure> {
    const repeatable = onlyReads(request);
    const reply = await this.#cluster.send({
      ...assemble(request),
      repeatable,
      maxReplyBytes: this.#maxBytes,
    });
    if (reply.kind !== "answered") {
      const failure =
        reply.kind === "oversized"
          ? tooLarge(`The reply is larger than ${this.#maxBytes} bytes`)
          : classifyReply(reply).failure;
      return repeatable || reply.kind === "unsent" ? failure : withUnknownOutcome(failure);
    }
    // Whoever refuses credentials may quote them.
    if (reply.status === 401) return classifyReply(reply).failure;
    let { status, body } = reply;
    const contentType = String(reply.headers["content-type"] ?? "");
    if (
      contentType.includes("json") &&
      status < 300 &&
      !request.endpoint.startsWith("_cat") &&
      (amend || body.includes(this.#codec.field))
    ) {
      const answer = parseObject(body);
      if (answer instanceof Failure) return invalid(`The reply cannot be read: ${answer.message}`);
      const whole: JsonObject = request.endpoint.startsWith("_source/")
        ? new Map([["_source", answer]])
        : answer;
      hide(whole, this.#codec);
      amend?.(answer);
      if (whole.get("found") === false) status = 404;
      body = Buffer.from(print(status === 404 ? whole : answer));
    }
    const headers = Object.entries(reply.headers)
      .filter(([name]) => !DROPPED_HEADERS.test(name))
      .map(([name, values = []]) => ({ name, values: [values].flat() }));
    return {
      success: status >= 200 && status < 300,
      contentType,
      payload: body,
      statusCode: status,
      headers,
    };
  }
}

const NO_INDEX = invalid("A search must name its index");
