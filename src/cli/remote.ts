import { type Command, InvalidArgumentError, Option } from "commander";
import { CommandError } from "./command-error.js";

export interface RemoteOptions {
  readonly url: string;
  readonly token?: string;
  readonly json?: boolean;
}

/** The server answered, with another status than success. */
export class ServerRefusal extends CommandError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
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

/** The text of a successful answer. Anything else ends the command with the server's reason. */
export async function callServer(
  options: RemoteOptions,
  method: "GET" | "POST",
  path: string,
  body?: object,
): Promise<string> {
  const base = baseUrl(options.url);
  if (options.token !== undefined && !/^[!-~]+$/.test(options.token)) {
    throw new CommandError("The token must be printable ASCII, without spaces.");
  }
  let response: Response;
  let text: string;
  try {
    response = await fetch(base + path, {
      method,
      headers: {
        ...(options.token !== undefined && { authorization: `Bearer ${options.token}` }),
        ...(body && { "content-type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      redirect: "error",
    });
    text = await response.text();
  } catch (error) {
    const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
    const reason = (cause instanceof Error && cause.message) || "the connection failed";
    throw new CommandError(
      `No answer from ${base}: ${reason}. Is Sluice running there? --url names another place.`,
    );
  }
  if (response.ok) return text;
  const hint = response.status === 401 ? " Pass one with --token or SLUICE_TOKEN." : "";
  throw new ServerRefusal(
    response.status,
    `${detailOf(text) ?? response.statusText} (HTTP ${response.status})${hint}`,
  );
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
