import { API_KEYS, Decoder, Encoder, type Exchange } from "./kafkajs-protocol.js";

// The requests that kafkajs has are too old to carry topic ids. Versions that do are "flexible": lengths are
// varints, and each structure ends with tagged fields. These two classes speak both dialects.

export class WireWriter extends Encoder {
  constructor(readonly flexible: boolean) {
    super();
  }

  text(value: string): void {
    if (this.flexible) this.writeUVarIntString(value);
    else this.writeString(value);
  }

  structures<T>(items: readonly T[], write: (item: T) => void): void {
    if (this.flexible) this.writeUVarInt(items.length + 1);
    else this.writeInt32(items.length);
    for (const item of items) {
      write(item);
      this.endStructure();
    }
  }

  endStructure(): void {
    if (this.flexible) this.writeUVarInt(0);
  }
}

export class WireReader extends Decoder {
  constructor(
    bytes: Buffer,
    readonly flexible: boolean,
  ) {
    super(bytes);
  }

  /** Null reads as empty, here and below. */
  text(): string {
    return this.readBytes(Math.max(0, this.flexible ? this.readUVarInt() - 1 : this.readInt16())).toString();
  }

  bytes(): Buffer {
    return this.readBytes(this.#length());
  }

  skipInt32s(): void {
    this.forward(4 * this.#length());
  }

  structures<T>(read: () => T): T[] {
    const items: T[] = [];
    for (let count = this.#length(); count > 0; count--) {
      items.push(read());
      this.endStructure();
    }
    return items;
  }

  endStructure(): void {
    for (let tags = this.flexible ? this.readUVarInt() : 0; tags > 0; tags--) {
      this.readUVarInt();
      this.forward(this.readUVarInt());
    }
  }

  #length(): number {
    return Math.max(0, this.flexible ? this.readUVarInt() - 1 : this.readInt32());
  }
}

/** For an API whose reply starts with a throttle time, which kafkajs then honours. */
export function wireExchange<Reply extends object>(
  api: { name: keyof typeof API_KEYS; version: number; flexible: boolean },
  write: (writer: WireWriter) => void,
  read: (reader: WireReader) => Reply,
): Exchange<Reply> {
  // kafkajs writes and reads the headers up to their tagged fields.
  const encode = (): Promise<Encoder> => {
    const writer = new WireWriter(api.flexible);
    writer.endStructure();
    write(writer);
    writer.endStructure();
    return Promise.resolve(writer);
  };
  const decode = (bytes: Buffer): Reply => {
    const reader = new WireReader(bytes, api.flexible);
    reader.endStructure();
    return { clientSideThrottleTime: reader.readInt32(), ...read(reader) };
  };
  return {
    request: { apiKey: API_KEYS[api.name], apiName: api.name, apiVersion: api.version, encode },
    response: { decode, parse: (reply) => reply },
  };
}
