import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import { z } from "zod";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import { quote } from "../../model/quote.js";

/** A number, or the text of a GUID. */
export type SchemaId = number | string;

export interface SchemaFile {
  /** What other files import it as. */
  readonly name: string;
  readonly text: string;
}

export interface RegisteredSchema {
  /** `AVRO`, `PROTOBUF` or `JSON`. */
  readonly type: string;
  /** The schemas that it refers to, each before any that uses it, and last the schema itself. */
  readonly files: readonly SchemaFile[];
}

export interface SchemaRegistry {
  /**
   * An id is unique only within a context of the registry, which finds the context by the subject. A failure is
   * retryable unless the registry has said for certain that it has no such schema.
   */
  schema(id: SchemaId, subject: string): Promise<RegisteredSchema | Failure>;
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
  subject: z.string().nullish(),
  references: z
    .array(z.object({ name: z.string().default(""), subject: z.string(), version: z.int() }))
    .nullish(),
});
type Entry = z.output<typeof entryShape>;
const errorShape = z.object({ error_code: z.number() });

/** A registry that speaks Confluent's REST API. */
export class HttpSchemaRegistry implements SchemaRegistry {
  readonly #options: RegistryOptions;

  constructor(options: RegistryOptions) {
    this.#options = options;
  }

  async schema(id: SchemaId, subject: string): Promise<RegisteredSchema | Failure> {
    const main = await this.#main(id, subject);
    if (main instanceof Failure) return main;
    // A reference that names no context lies in that of the schema which makes it.
    const context = /^:\.[^:]*:/.exec(main.subject ?? "")?.[0] ?? "";
    const files: SchemaFile[] = [];
    const seen = new Set<string>();
    const collect = async (name: string, entry: Entry): Promise<Failure | undefined> => {
      for (const reference of entry.references ?? []) {
        const qualified = reference.subject.startsWith(":.")
          ? reference.subject
          : context + reference.subject;
        const path = `/subjects/${escaped(qualified)}/versions/${reference.version}?deleted=true`;
        if (seen.has(path)) continue;
        if (seen.add(path).size > MAX_REFERENCES)
          return invalid(`Schema ${id} refers to over ${MAX_REFERENCES} others.`);
        const referred = await this.#entry(path, `version ${reference.version} of ${quote(qualified)}`);
        const failure = referred instanceof Failure ? referred : await collect(reference.name, referred);
        if (failure) return failure;
      }
      files.push({ name, text: entry.schema });
      return undefined;
    };
    return (await collect("", main)) ?? { type: main.schemaType ?? "AVRO", files };
  }

  async #main(id: SchemaId, subject: string): Promise<Entry | Failure> {
    const what = `schema ${id}`;
    if (typeof id === "string") return this.#entry(`/schemas/guids/${id}`, what);
    const entry = await this.#entry(`/schemas/ids/${id}?subject=${escaped(subject)}`, what);
    // A producer may name its subjects after its records, and not after the topic.
    return entry instanceof Failure && !entry.retryable ? this.#entry(`/schemas/ids/${id}`, what) : entry;
  }

  async #entry(path: string, what: string): Promise<Entry | Failure> {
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
      // eslint-disable-next-line no-restricted-syntax -- A real socket needs real time, and no simulation opens one.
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

/** The trip through bytes replaces a lone surrogate, which cannot be escaped. */
function escaped(text: string): string {
  return encodeURIComponent(Buffer.from(text).toString());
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
