import { Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import type { Header, NativeCommand } from "../../native.js";
import type { SearchRequest } from "../search-endpoint.js";
import { type JsonObject, parseObject, print } from "./json-tree.js";

/** A user's request, taken apart. `parameters` and `bodies` are changed in place on its way to the cluster. */
export interface NativeRequest {
  readonly method: SearchRequest["method"];
  /** One or more names or patterns. Undefined for a request to the cluster as a whole. */
  readonly index: string | undefined;
  /** What follows the index in the path, escaped: `_search`, or `_doc/a%2Fb`. */
  readonly endpoint: string;
  readonly parameters: URLSearchParams;
  readonly headers: Readonly<Record<string, string>>;
  /** The body, or each of its lines. */
  readonly bodies: JsonObject[];
}

const METHODS = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "DELETE"] as const;
const IN_LINES = /^(_bulk|_msearch(\/template)?)$/;
const JSON_TYPE = /^application\/([\w.-]+\+)?(x-nd)?json *(;|$)/i;

/** These are the connection's, or would change who asks, where the request goes, or how its bytes are read. */
const REFUSED_HEADERS = new RegExp(
  "^((.*-)?authorization|proxy-.*|host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|cookie|" +
    "content-.*|accept-encoding|(x-)?idempotency-key|forwarded|x-(forwarded|original|rewrite|http-method|method|proxy|amz).*|" +
    "es-.*|x-elastic-product-origin|_?opendistro_security.*|security_?tenant)$",
);
/** These would name an index or a document a second time, carry a body, or hand the request to a pipeline that can. */
const REFUSED_PARAMETERS = ["index", "id", "source", "source_content_type", "pipeline", "search_pipeline"];

/** `fallback` stands for a method and a path that are left empty. */
export function readRequest(
  command: NativeCommand,
  fallback: { method: string; path: string },
): NativeRequest | Failure {
  const method = METHODS.find((known) => known === (command.method.toUpperCase() || fallback.method));
  if (!method) return invalid(`The method is one of ${METHODS.join(", ")}, not ${quote(command.method)}`);
  if (command.segments.length > 1) return invalid("A search command's URI is sink://<store>[/<index>]");
  const spelt = segmentsOf(command.path || fallback.path);
  if (spelt instanceof Failure) return spelt;
  const index = command.segments[0] ?? (spelt[0]?.startsWith("_") ? undefined : spelt.shift());
  const endpoint = spelt.map(encodeURIComponent).join("/");

  const parameters = new URLSearchParams(command.query);
  const refused = REFUSED_PARAMETERS.find((name) => parameters.has(name));
  if (refused) return invalid(`The parameter ${refused} is not allowed`);
  if (new Set(parameters.keys()).size < parameters.size) return invalid("A parameter is given twice");
  const isTable = endpoint.startsWith("_cat");
  if (!isTable && (parameters.get("format") ?? "json") !== "json") return invalid("The only format is json");
  const headers = headersOf(command.headers);
  if (headers instanceof Failure) return headers;
  if (isTable) headers.accept ??= "text/plain";
  const bodies = bodiesOf(command, endpoint);
  return bodies instanceof Failure ? bodies : { method, index, endpoint, parameters, headers, bodies };
}

/** The request as it is sent. */
export function assemble({
  method,
  index,
  endpoint,
  parameters,
  headers,
  bodies,
}: NativeRequest): Omit<SearchRequest, "repeatable"> {
  const ndjson = IN_LINES.test(endpoint);
  return {
    method,
    path: `/${[encodeURIComponent(index ?? ""), endpoint].filter((part) => part !== "").join("/")}`,
    query: parameters.toString(),
    headers,
    ndjson,
    ...(bodies.length > 0 && { body: bodies.map(print).join("\n") + (ndjson ? "\n" : "") }),
  };
}

function segmentsOf(path: string): string[] | Failure {
  const refusal = invalid(
    `The path ${quote(path)} must be relative and percent-encoded, with no query and no empty, "." or ".." segment`,
  );
  if (/^\/\/|[?#\\\p{Cc}\p{Surrogate}]/u.test(path)) return refusal;
  try {
    const trimmed = path.replace(/^\/|\/$/g, "");
    const segments = trimmed === "" ? [] : trimmed.split("/").map(decodeURIComponent);
    return segments.some((segment) => /^\.{0,2}$/.test(segment)) ? refusal : segments;
  } catch {
    return refusal;
  }
}

function headersOf(given: readonly Header[]): Record<string, string> | Failure {
  const headers = new Map<string, string[]>();
  for (const { name, values } of given) {
    const lower = name.toLowerCase();
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name) || values.some((value) => /[^\t -~]/.test(value)))
      return invalid(`The header ${quote(name)} has a character that HTTP does not allow`);
    if (REFUSED_HEADERS.test(lower)) return invalid(`The header ${quote(name)} is not allowed`);
    if (lower === "accept" && values.some((value) => /yaml|cbor|smile/i.test(value)))
      return invalid("The only formats to accept are JSON and plain text");
    headers.set(lower, [...(headers.get(lower) ?? []), ...values]);
  }
  return Object.fromEntries(Array.from(headers, ([name, values]) => [name, values.join(", ")]));
}

function bodiesOf({ payload, contentType }: NativeCommand, endpoint: string): JsonObject[] | Failure {
  if (payload.length === 0) return [];
  if (!JSON_TYPE.test(contentType)) return invalid(`A search command is JSON, not ${quote(contentType)}`);
  const bodies: JsonObject[] = [];
  const lines = IN_LINES.test(endpoint) ? payload.toString("latin1").trim().split("\n") : undefined;
  for (const [n, text] of (lines?.map((line) => Buffer.from(line, "latin1")) ?? [payload]).entries()) {
    // A bulk passes over a blank line. To a multi-search it is a header that says nothing.
    const blank = lines?.[n]?.trim() === "";
    if (blank && endpoint === "_bulk") continue;
    const body = parseObject(blank ? "{}" : text);
    if (body instanceof Failure)
      return invalid(`${lines ? `Line ${n + 1}` : "The body"} cannot be read: ${body.message}`);
    bodies.push(body);
  }
  return bodies;
}
