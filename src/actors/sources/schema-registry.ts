import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import { z } from "zod";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import { quote } from "../../model/quote.js";

export interface SchemaRegistry {
  /**
   * The schemas that it refers to, each before any that uses it, and last the schema itself. A failure is
   * retryable unless the registry has said for certain that the id is no Avro schema.
   */
  avroSchema(id: number): Promise<string[] | Failure>;
}

export interface RegistryOptions {
  /** With no credentials. */
  readonly url: string;
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  readonly tls?: { readonly ca?: string; readonly cert?: string; readonly key?: string } | undefined;
  readonly timeoutMs: number;
}

const MAX_ANSWER_BYTES = 16 * 1024 * 1024;
const MAX_REFERENCES = 500;
/** The registry's own codes for a subject, a version and a schema that it lacks. Any other 404 may be a wrong URL. */
const NOT_REGISTERED = [40401, 40402, 40403];

const entryShape = z.object({
  schema: z.string(),
  schemaType: z.string().nullish(),
  references: z.array(z.object({ subject: z.string(), version: z.int() })).nullish(),
});
const errorShape = z.object({ error_code: z.number() });

/** A registry that speaks Confluent's REST API. */
export class HttpSchemaRegistry implements SchemaRegistry {
  readonly #options: RegistryOptions;

  constructor(options: RegistryOptions) {
    this.#options = options;
  }

  async avroSchema(id: number): Promise<string[] | Failure> {
    const texts: string[] = [];
    const seen = new Set<string>();
    const collect = async (path: string, what: string): Promise<Failure | undefined> => {
      if (seen.has(path)) return undefined;
      if (seen.add(path).size > MAX_REFERENCES)
        return invalid(`Schema ${id} refers to over ${MAX_REFERENCES} others.`);
      const entry = await this.#entry(path, what);
      if (entry instanceof Failure) return entry;
      if ((entry.schemaType ?? "AVRO") !== "AVRO")
        return invalid(`In the registry, ${what} is of type ${quote(entry.schemaType ?? "")}, not Avro.`);
      for (const { subject, version } of entry.references ?? []) {
        const referred = `/subjects/${encodeURIComponent(Buffer.from(subject).toString())}/versions/${version}?deleted=true`;
        const failure = await collect(referred, `version ${version} of ${quote(subject)}`);
        if (failure) return failure;
      }
      texts.push(entry.schema);
      return undefined;
    };
    return (await collect(`/schemas/ids/${id}`, `schema ${id}`)) ?? texts;
  }

  async #entry(path: string, what: string): Promise<z.output<typeof entryShape> | Failure> {
    const registry = `The schema registry at ${new URL(this.#options.url).origin}`;
    let answer: { status: number; body: unknown };
    try {
      answer = await this.#get(path);
    } catch (error) {
      const { name, message, code } = error as NodeJS.ErrnoException;
      const reason =
        name === "AbortError" ? `no answer within ${this.#options.timeoutMs} ms` : message || code;
      return unavailable(`${registry} cannot be reached: ${reason}.`);
    }
    const { status, body } = answer;
    const entry = status === 200 ? entryShape.safeParse(body).data : undefined;
    if (entry) return entry;
    if (status === 404 && NOT_REGISTERED.includes(errorShape.safeParse(body).data?.error_code ?? 0))
      return invalid(`${registry} does not have ${what}.`);
    return unavailable(`${registry} answered HTTP ${status}, and not with ${what}.${adviceFor(status)}`);
  }

  async #get(path: string): Promise<{ status: number; body: unknown }> {
    const { url, username, password, tls, timeoutMs } = this.#options;
    const target = new URL(url.replace(/\/+$/, "") + path);
    const options = {
      ...tls,
      // Schemas are fetched seldom, so no connection is kept.
      agent: false,
      auth: username === undefined ? undefined : `${username}:${password ?? ""}`,
      headers: { accept: "application/vnd.schemaregistry.v1+json, application/json" },
      signal: AbortSignal.timeout(timeoutMs),
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      (target.protocol === "https:" ? httpsGet : httpGet)(target, options, resolve).on("error", reject),
    );
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > MAX_ANSWER_BYTES) throw new Error("its answer is too large");
      chunks.push(chunk);
    }
    return { status: response.statusCode ?? 0, body: parsed(Buffer.concat(chunks)) };
  }
}

function adviceFor(status: number): string {
  if (status === 401 || status === 403) return " Check registry.username and password.";
  return status < 500 && status !== 429 ? " Check registry.url." : "";
}

function parsed(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}
