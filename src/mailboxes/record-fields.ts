// A record's key, value and headers as Kafka lays them out: each after its length, as a zigzag varint.

export type OutgoingHeaders = Readonly<Record<string, Buffer | string | undefined>>;
/** Of a repeated name, the last. */
export type Headers = Readonly<Record<string, Buffer | undefined>>;

export interface Fields {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers?: OutgoingHeaders | undefined;
}

/** Header names come from anyone, so `constructor` and `__proto__` must be ordinary keys. */
export const NO_HEADERS: Headers = Object.freeze(Object.create(null) as Headers);

export class FieldReader {
  readonly #bytes: Buffer;
  at: number;

  constructor(bytes: Buffer, at = 0) {
    this.#bytes = bytes;
    this.at = at;
  }

  /** Zigzag, by arithmetic, since a time may pass 32 bits. */
  varint(): number {
    const first = this.#byte();
    let magnitude = (first & 0x7f) >> 1;
    for (let byte = first, scale = 64; byte >= 0x80; scale *= 128) {
      byte = this.#byte();
      magnitude += (byte & 0x7f) * scale;
    }
    return first & 1 ? -magnitude - 1 : magnitude;
  }

  /** Passes over a field, and gives its length: -1 for null. */
  skipField(): number {
    const length = this.varint();
    if (length < 0) return -1;
    if ((this.at += length) > this.#bytes.length) throw new Error("a record runs past its end");
    return length;
  }

  skipHeaders(): void {
    for (let fields = 2 * this.varint(); fields > 0; fields--) this.skipField();
  }

  headers(): Headers {
    let count = this.varint();
    if (count <= 0) return NO_HEADERS;
    const headers = Object.create(NO_HEADERS) as Record<string, Buffer | undefined>;
    while (count-- > 0) {
      const nameLength = Math.max(0, this.skipField());
      const name = this.#bytes.toString("utf8", this.at - nameLength, this.at);
      const length = this.skipField();
      headers[name] = length < 0 ? undefined : this.#bytes.subarray(this.at - length, this.at);
    }
    return headers;
  }

  #byte(): number {
    const byte = this.#bytes[this.at++];
    if (byte === undefined) throw new Error("a record runs past its end");
    return byte;
  }
}

export function fieldsSize({ key, value, headers }: Fields): number {
  let size = fieldSize(key) + fieldSize(value);
  let count = 0;
  for (const name in headers) {
    size += fieldSize(name) + fieldSize(headers[name] ?? null);
    count++;
  }
  return size + varintSize(count);
}

/** Gives the position after them. */
export function writeFields(bytes: Buffer, start: number, { key, value, headers }: Fields): number {
  let at = writeField(bytes, writeField(bytes, start, key), value);
  at = writeVarint(bytes, at, headers ? Object.keys(headers).length : 0);
  for (const name in headers) at = writeField(bytes, writeField(bytes, at, name), headers[name] ?? null);
  return at;
}

function fieldSize(field: Buffer | string | null): number {
  if (field === null) return 1;
  const length = Buffer.byteLength(field);
  return varintSize(length) + length;
}

function writeField(bytes: Buffer, start: number, field: Buffer | string | null): number {
  if (field === null) return writeVarint(bytes, start, -1);
  const length = Buffer.byteLength(field);
  const at = writeVarint(bytes, start, length);
  if (typeof field === "string") bytes.write(field, at);
  else bytes.set(field, at);
  return at + length;
}

export function varintSize(value: number): number {
  return Math.ceil((33 - Math.clz32(value)) / 7);
}

export function writeVarint(bytes: Buffer, start: number, value: number): number {
  let at = start;
  let rest = ((value << 1) ^ (value >> 31)) >>> 0;
  for (; rest >= 0x80; rest >>>= 7) bytes[at++] = (rest & 0x7f) | 0x80;
  bytes[at++] = rest;
  return at;
}

/** The bytes of a number that may pass 32 bits, as a time does. */
export function wideVarint(value: number): number[] {
  const bytes = [];
  let rest = value < 0 ? -2 * value - 1 : 2 * value;
  for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) bytes.push((rest % 0x80) | 0x80);
  return [...bytes, rest];
}
