import { type IncomingMessage, request as plainRequest } from "node:http";
import { request as tlsRequest } from "node:https";
import { type Command, InvalidArgumentError, Option } from "commander";
import { CommandError } from "./command-error.js";
import { print, printable } from "./output.js";

const ANSWER_TIMEOUT_MS = 120_000;

export interface RemoteOptions {
  readonly url: string;
  readonly token?: string;
  readonly json?: boolean;
  /** Gives up a call that is no longer wanted. */
  readonly signal?: AbortSignal;
}

export class NoAnswer extends CommandError {}

/** The server answered, with another status than success. */
export class ServerRefusal extends CommandError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  /** Nothing was done, and the same call may succeed later. */
  get isTemporary(): boolean {
    return this.status === 429 || this.status === 503;
  }
}

/** Adds a command that talks to a running Sluice. */
export function remoteCommand(parent: Command, nameAndArguments: string): Command {
  return parent
    .command(nameAndArguments)
    .addOption(
      new Option("--url <url>", "where Sluice listens").env("SLUICE_URL").default("http://127.0.0.1:8080"),
    )
    .addOption(new Option("--token <token>", "a bearer token").env("SLUICE_TOKEN"))
    .option("--json", "print JSON");
}

/** Parses an option's value. */
export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

/** Values that are not given are left out. */
export function withQuery(
  path: string,
  values: Readonly<Record<string, string | number | boolean | null | undefined>>,
): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values))
    if (value !== undefined && value !== null) query.set(name, String(value));
  return query.size === 0 ? path : `${path}?${query.toString()}`;
}

/**
 * The text of a successful answer. Anything else ends the command with the server's reason. `waitsMs` is how long the
 * request asks the server to wait.
 */
export async function callServer(...call: Parameters<typeof fetchAnswer>): Promise<string> {
  return (await fetchAnswer(...call)).toString();
}

/** The same, as bytes. A `body` that is a Buffer is JSON already. */
export async function fetchAnswer(
  options: RemoteOptions,
  method: "GET" | "POST",
  path: string,
  body?: object,
  waitsMs = 0,
): Promise<Buffer> {
  const base = baseUrl(options.url);
  if (options.token !== undefined && !/^[!-~]+$/.test(options.token)) {
    throw new CommandError("The token must be printable ASCII, without spaces.");
  }
  const headers = {
    ...(options.token !== undefined && { authorization: `Bearer ${options.token}` }),
    ...(body && { "content-type": "application/json" }),
  };
  const limitMs = Math.min(ANSWER_TIMEOUT_MS + waitsMs, 2 ** 31 - 1);
  const signal = AbortSignal.timeout(limitMs);
  let response: IncomingMessage;
  let bytes: Buffer;
  try {
    // Not `fetch`, which gives up after five minutes whatever was asked, and refuses some ports.
    const request = base.startsWith("https:") ? tlsRequest : plainRequest;
    response = await new Promise((resolve, reject) => {
      request(
        base + path,
        { method, headers, signal: options.signal ? AbortSignal.any([signal, options.signal]) : signal },
        resolve,
      )
        .on("error", reject)
        .end(body instanceof Buffer ? body : body && JSON.stringify(body));
    });
    bytes = Buffer.concat((await response.toArray()) as Buffer[]);
  } catch (error) {
    if (signal.aborted) throw new NoAnswer(`No answer from ${base} within ${limitMs} ms.`);
    const reason = (error instanceof Error && error.message) || "the connection failed";
    throw new NoAnswer(
      `No answer from ${base}: ${reason}. Is Sluice running there? --url names another place.`,
    );
  }
  const { statusCode: status = 0, statusMessage } = response;
  if (status === 200) {
    if (response.headers["content-type"]?.startsWith("application/json")) return bytes;
    throw new CommandError(`What answers at ${base} is not Sluice. --url names another place.`);
  }
  const hint = status === 401 ? " Pass one with --token or SLUICE_TOKEN." : "";
  throw new ServerRefusal(status, `${detailOf(bytes.toString()) ?? statusMessage} (HTTP ${status})${hint}`);
}

/** Prints what a route lists, and says which processes a gateway's answer lacks. */
export async function show(
  options: RemoteOptions,
  path: string,
  format: (answer: string) => string,
): Promise<void> {
  const answer = await callServer(options, "GET", path);
  print(options.json ? answer : format(answer));
  const { unreachable = [] } = JSON.parse(answer) as { unreachable?: { process: string; reason: string }[] };
  for (const missing of unreachable)
    process.stderr.write(`sluice: ${printable(`${missing.process} is left out: ${missing.reason}`)}\n`);
}

function baseUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new CommandError("--url must look like http://127.0.0.1:8080, with no user name or password.");
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

function detailOf(text: string): string | undefined {
  try {
    const { detail } = JSON.parse(text) as { detail?: unknown };
    return typeof detail === "string" ? detail : undefined;
  } catch {
    return undefined;
  }
}
