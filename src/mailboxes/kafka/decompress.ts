import { createRequire } from "node:module";
import { gunzipSync } from "node:zlib";
import type * as Zstd from "fzstd";
import type * as Lz4 from "lz4-napi";
import type * as Snappy from "snappy";

/** A broker limits a batch as packed, so a small one could otherwise fill the memory. */
const MAX_UNPACKED_BYTES = 64 * 1024 * 1024;
const XERIAL_MAGIC = Buffer.from("\x82SNAPPY\0", "latin1");
const XERIAL_HEADER_BYTES = 16;
const LZ4_HEADER_BYTES = 7;
const LZ4_FLAG = { blockChecksums: 0x10, contentSize: 0x08, dictionaryId: 0x01 };
const LZ4_MAX_RATIO = 255;

/** A codec is loaded when its first batch arrives. */
const load = createRequire(import.meta.url);

/** By the codec's number in a batch's attributes. */
export function decompress(codec: number, packed: Buffer): Buffer {
  switch (codec) {
    case 1:
      return gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES });
    case 2:
      return unpackSnappy(packed);
    case 3:
      return unpackLz4(packed);
    case 4:
      return unpackZstd(packed);
    default:
      throw new Error(`its compression codec, ${codec}, is unknown`);
  }
}

/** Java clients write blocks inside a framing of their own, and librdkafka one bare block. */
function unpackSnappy(packed: Buffer): Buffer {
  const { uncompressSync } = load("snappy") as typeof Snappy;
  const output = new Output();
  const unpack = (block: Buffer): void => output.add(uncompressSync(block, { asBuffer: true }) as Buffer);
  if (packed.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) {
    for (let at = XERIAL_HEADER_BYTES; at < packed.length;) {
      const end = at + 4 + packed.readUInt32BE(at);
      unpack(packed.subarray(at + 4, end));
      at = end;
    }
  } else {
    unpack(packed);
  }
  return output.join();
}

/** The library takes no limit, so the frame's blocks are counted first. */
function unpackLz4(packed: Buffer): Buffer {
  const flags = packed.readUInt8(4);
  const blockBytes = 1 << (8 + 2 * ((packed.readUInt8(5) >> 4) & 7));
  const checksumBytes = flags & LZ4_FLAG.blockChecksums ? 4 : 0;
  let at =
    LZ4_HEADER_BYTES + (flags & LZ4_FLAG.contentSize ? 8 : 0) + (flags & LZ4_FLAG.dictionaryId ? 4 : 0);
  let mostBytes = 0;
  for (;;) {
    // The top bit marks a block that is stored as it is.
    const size = packed.readUInt32LE(at) & 0x7fffffff;
    if (size === 0) break;
    mostBytes += Math.min(blockBytes, size * LZ4_MAX_RATIO);
    checkSize(mostBytes);
    at += 4 + size + checksumBytes;
  }
  return (load("lz4-napi") as typeof Lz4).decompressFrameSync(packed);
}

function unpackZstd(packed: Buffer): Buffer {
  const output = new Output();
  new (load("fzstd") as typeof Zstd).Decompress((chunk) => output.add(chunk)).push(packed, true);
  return output.join();
}

class Output {
  readonly #chunks: Uint8Array[] = [];
  #bytes = 0;

  add(chunk: Uint8Array): void {
    checkSize((this.#bytes += chunk.length));
    this.#chunks.push(chunk);
  }

  join(): Buffer {
    return Buffer.concat(this.#chunks, this.#bytes);
  }
}

function checkSize(bytes: number): void {
  if (bytes > MAX_UNPACKED_BYTES) throw new Error(`it unpacks to more than ${MAX_UNPACKED_BYTES} bytes`);
}
