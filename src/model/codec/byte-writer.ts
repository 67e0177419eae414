/** Below this a loop beats the call into native code. */
const SHORT_BYTES = 48;
const KEPT_BYTES = 1024 * 1024;

/** A growable buffer, with the little-endian writes that BSON needs. Made to be kept and reused. */
export class ByteWriter {
  /** Replaced when it grows, so read it again after any write. */
  bytes: Buffer;
  length = 0;

  constructor(initialBytes = 1024) {
    this.bytes = Buffer.allocUnsafe(initialBytes);
  }

  /** Makes room for `count` more bytes, and returns the buffer. */
  reserve(count: number): Buffer {
    if (this.length + count > this.bytes.length) this.#grow(count);
    return this.bytes;
  }

  byte(value: number): void {
    this.reserve(1)[this.length++] = value;
  }

  int32(value: number): void {
    this.reserve(4);
    this.patchInt32(this.length, value);
    this.length += 4;
  }

  patchInt32(at: number, value: number): void {
    const bytes = this.bytes;
    bytes[at] = value;
    bytes[at + 1] = value >> 8;
    bytes[at + 2] = value >> 16;
    bytes[at + 3] = value >> 24;
  }

  /** A number must be a safe integer. */
  int64(value: number | bigint): void {
    if (typeof value === "bigint") {
      this.length = this.reserve(8).writeBigInt64LE(value, this.length);
    } else {
      this.int32(value | 0);
      this.int32(Math.floor(value / 2 ** 32));
    }
  }

  double(value: number): void {
    this.length = this.reserve(8).writeDoubleLE(value, this.length);
  }

  copy(source: Uint8Array, start = 0, end = source.length): void {
    const count = end - start;
    const bytes = this.reserve(count);
    if (count < SHORT_BYTES) {
      for (let from = start, to = this.length; from < end; from++, to++) bytes[to] = source[from] ?? 0;
    } else {
      bytes.set(new Uint8Array(source.buffer, source.byteOffset + start, count), this.length);
    }
    this.length += count;
  }

  /** As UTF-8, with no length and no terminator. */
  text(text: string): void {
    const count = text.length;
    if (count < SHORT_BYTES) {
      const bytes = this.reserve(count);
      let seen = 0;
      for (let index = 0; index < count; index++) seen |= bytes[this.length + index] = text.charCodeAt(index);
      if (seen < 0x80) {
        this.length += count;
        return;
      }
    }
    const room = count < 4096 ? count * 3 : Buffer.byteLength(text);
    this.length += this.reserve(room).write(text, this.length);
  }

  /** A BSON string: its length, its text and a terminator. */
  string(text: string): void {
    const start = this.open();
    this.text(text);
    this.byte(0);
    this.patchInt32(start, this.length - start - 4);
  }

  /** A BSON binary of the generic subtype. */
  binary(data: Uint8Array): void {
    this.int32(data.length);
    this.byte(0);
    this.copy(data);
  }

  /** The head of a BSON element, whose value must follow. A U+0000 in the name is written as C0 80. */
  element(type: number, name: string): void {
    this.byte(type);
    if (name.includes("\0"))
      this.copy(Buffer.from(Buffer.from(name).toString("latin1").replaceAll("\0", "\xc0\x80"), "latin1"));
    else this.text(name);
    this.byte(0);
  }

  /** The head of an array's element. */
  item(type: number, index: number): void {
    this.byte(type);
    if (index < 10) this.byte(0x30 + index);
    else this.text(String(index));
    this.byte(0);
  }

  /** Starts a BSON document or array. Pass the result to `close`. */
  open(): number {
    this.reserve(4);
    this.length += 4;
    return this.length - 4;
  }

  close(start: number): void {
    this.byte(0);
    this.patchInt32(start, this.length - start);
  }

  /** A copy of what was written. The writer starts afresh. */
  take(): Buffer {
    const taken = copyOf(this.bytes, 0, this.length);
    this.reset();
    return taken;
  }

  /** What was written, with no copy, and so only until the next write. The writer starts afresh. */
  lend(): Buffer {
    const lent = this.bytes.subarray(0, this.length);
    this.reset();
    return lent;
  }

  /** What was written, as text. The writer starts afresh. */
  takeText(): string {
    const text = this.bytes.toString("utf8", 0, this.length);
    this.reset();
    return text;
  }

  reset(): void {
    this.length = 0;
    if (this.bytes.length > KEPT_BYTES) this.bytes = Buffer.allocUnsafeSlow(KEPT_BYTES / 16);
  }

  #grow(count: number): void {
    const grown = Buffer.allocUnsafeSlow(Math.max(this.bytes.length * 2, this.length + count + 1024));
    this.bytes.copy(grown, 0, 0, this.length);
    this.bytes = grown;
  }
}

/** A copy that does not keep `source` alive. One under 4 KiB shares a slab of Node's 8 KiB pool. */
export function copyOf(source: Uint8Array, start: number, end: number): Buffer {
  const count = end - start;
  const copy = Buffer.allocUnsafe(count);
  if (count < SHORT_BYTES)
    for (let index = 0; index < count; index++) copy[index] = source[start + index] ?? 0;
  else copy.set(new Uint8Array(source.buffer, source.byteOffset + start, count));
  return copy;
}
