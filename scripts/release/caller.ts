import type { Answer, SluiceProcess } from "../servers/sluice.js";
import { type Site, STORE } from "./sites/site.js";

const PROGRAMS = {
  add: "return function(c, i) c = c or {} c.n = (c.n or 0) + i.n return c end",
  /** It fails while there is no document, which makes a dead letter that can be mended. */
  add_to_existing: "return function(c, i) c.n = c.n + i.n return c end",
};

export interface WriteResult {
  readonly status: string;
  readonly receipt?: string;
}

export interface Letter {
  readonly origin: string;
  readonly uri?: string;
}

function bodyOf<T>({ status, text, body }: Answer): T {
  if (status !== 200) throw new Error(`Sluice answered ${status}: ${text}`);
  return body as T;
}

/** Calls the HTTP API about documents that are `{ n }` under a string key. Both a release and the tests get such calls. */
export class Caller {
  readonly #sluice: SluiceProcess;
  readonly #paths: Site["paths"];

  constructor(sluice: SluiceProcess, paths: Site["paths"]) {
    this.#sluice = sluice;
    this.#paths = paths;
  }

  uri(key: string): string {
    return `sink://${STORE}/${this.#paths.items}/s:${key}`;
  }

  add(key: string, n: number, program: keyof typeof PROGRAMS = "add") {
    return { uri: this.uri(key), action: "merge", program, document: { n } };
  }

  put(key: string, n: number, action = "upsert") {
    return { uri: this.uri(key), action, document: { n } };
  }

  remove(key: string) {
    return { uri: this.uri(key), action: "delete" };
  }

  async get<T>(path: string): Promise<T> {
    return bodyOf(await this.#sluice.get(path));
  }

  async post<T>(path: string, body: object): Promise<T> {
    return bodyOf(await this.#sluice.post(path, body));
  }

  /** The body of a write or of a writer's batch. */
  static request<Fields extends object>(operations: readonly object[], fields: Fields) {
    return { ...fields, programs: PROGRAMS, operations };
  }

  async write(request: object): Promise<WriteResult[]> {
    return (await this.post<{ results: WriteResult[] }>("/v1/write", request)).results;
  }

  async apply(...operations: object[]): Promise<void> {
    const results = await this.write(Caller.request(operations, { completion_mode: "WAIT_UNTIL_APPLIED" }));
    if (results.some(({ status }) => status !== "APPLIED")) throw new Error(JSON.stringify(results));
  }

  /** Gives the receipt. */
  async log(operation: object): Promise<string> {
    const [result] = await this.write(
      Caller.request([operation], { completion_mode: "RETURN_AFTER_ACCEPTED" }),
    );
    if (!result?.receipt) throw new Error(JSON.stringify(result));
    return result.receipt;
  }

  async flush(): Promise<void> {
    await this.post("/v1/flush", { store: STORE, timeout_ms: 60_000 });
  }

  /** Undefined where there is no document. */
  async n(key: string, place: keyof Site["paths"] = "items"): Promise<number | undefined> {
    const answer = await this.#sluice.get(`/v1/documents/${STORE}/${this.#paths[place]}/s:${key}`);
    return answer.status === 404 ? undefined : bodyOf<{ n: number }>(answer).n;
  }

  async receiptStatus(receipt: string): Promise<string> {
    return (await this.get<{ status: string }>(`/v1/receipts/${encodeURIComponent(receipt)}`)).status;
  }

  async letters(): Promise<Letter[]> {
    return (await this.get<{ dead_letters: Letter[] }>(`/v1/dead-letters/${STORE}`)).dead_letters;
  }

  async replay(key: string): Promise<void> {
    const filter = { uri_prefix: this.uri(key) };
    const { replayed } = await this.post<{ replayed: number }>(`/v1/dead-letters/${STORE}/replay`, {
      filter,
    });
    if (replayed !== 1) throw new Error(`${replayed} letters of ${key} were replayed`);
    await this.flush();
  }
}
