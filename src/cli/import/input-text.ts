import { CommandError } from "../command-error.js";

type Chunks = AsyncIterable<Buffer>;

const SIGNATURES = [
  ["1f8b", "compressed with gzip. Pipe it in: gunzip -c FILE | sluice import -"],
  ["504b0304", "a zip archive or an Excel workbook. Save it as CSV"],
  ["d0cf11e0", "an Excel workbook. Save it as CSV"],
  ["fffe0000", "UTF-32. Save it as UTF-8"],
  ["0000feff", "UTF-32. Save it as UTF-8"],
] as const;

/** Reads until `enough` holds or the input ends. `chunks` still gives everything, from the start. */
export async function peek(
  input: Chunks,
  enough: (head: Buffer) => boolean,
): Promise<{ head: Buffer; chunks: Chunks }> {
  const iterator = input[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (!enough(head)) {
    const next = await iterator.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* chunks(): Chunks {
    yield head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return { head, chunks: chunks() };
}

/** The input as UTF-8 without a byte-order mark. UTF-8 passes unchecked, so that a bad byte fails only its own row. */
export async function* asUtf8(input: Chunks, label: string | undefined): Chunks {
  const { head, chunks } = await peek(input, (bytes) => bytes.length >= 4);
  const start = head.toString("hex", 0, 4);
  const known = SIGNATURES.find(([signature]) => start.startsWith(signature));
  if (known) throw new CommandError(`The input is ${known[1]}.`);
  const marked = start.startsWith("efbbbf");
  const decoder = decoderFor(marked ? "utf-8" : (utf16Of(head) ?? label ?? "utf-8"));
  let skip = marked ? 3 : 0;
  const decode = (chunk?: Buffer): Buffer => {
    try {
      return Buffer.from(decoder.decode(chunk, { stream: chunk !== undefined }));
    } catch {
      throw new CommandError(
        `The input is not valid ${decoder.encoding} throughout. --encoding names another encoding.`,
      );
    }
  };
  for await (const chunk of chunks) {
    yield decoder.encoding === "utf-8" ? chunk.subarray(skip) : decode(chunk);
    skip = 0;
  }
  if (decoder.encoding !== "utf-8") yield decode();
}

/** By its byte-order mark, or by the zero byte that an ASCII first character has. */
function utf16Of([first, second]: Buffer): string | undefined {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return "utf-16le";
  return (first === 0xfe && second === 0xff) || (first === 0 && second !== 0) ? "utf-16be" : undefined;
}

function decoderFor(label: string): InstanceType<typeof TextDecoder> {
  try {
    return new TextDecoder(label, { fatal: true });
  } catch {
    throw new CommandError(
      `There is no encoding "${label}". Some are utf-8, utf-16le, windows-1252 and shift_jis.`,
    );
  }
}
