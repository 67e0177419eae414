import { IncomingMessage } from "node:http";

/**
 * A request whose body, if it arrives in one piece before anyone reads, is kept aside and never enters the stream.
 * Passing it through, and ending the stream, costs more than parsing a small write. Any other body streams as usual.
 */
export class IncomingRequest extends IncomingMessage {
  #keptAside = false;
  #body: Buffer | undefined;

  /**
   * Gives it once. Undefined when it must be read from the stream. One that is all here is never left to that, or a
   * request that was pipelined behind it could overtake it.
   */
  takeWholeBody(): Buffer | undefined {
    if (!this.#keptAside) return this.complete ? ((this.read() as Buffer | null) ?? undefined) : undefined;
    const body = this.#body;
    this.#body = undefined;
    return body;
  }

  override push(chunk: Buffer | null): boolean {
    if (this.#keptAside) return true;
    if (this.readableFlowing !== null || chunk?.length !== Number(this.headers["content-length"]))
      return super.push(chunk);
    this.#body = chunk;
    return (this.#keptAside = true);
  }

  /** Node drains a request that was answered unread. Its connection keeps the request, and must not keep the body. */
  override resume(): this {
    this.#body = undefined;
    return this.#keptAside ? this : super.resume();
  }
}
