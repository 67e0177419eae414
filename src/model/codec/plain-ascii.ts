/** Text this far into a string is worth reading by words. Names, most addresses and short values never get here. */
export const LONG_TEXT_BYTES = 96;

/**
 * Moves over ASCII text that JSON need not escape, four bytes at a time. It may stop up to three bytes early, and
 * leaves those to the caller's own loop.
 */
export function skipPlainAscii(bytes: Buffer, start: number, end: number): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, end);
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const word = view.getInt32(at, true);
    // A subtraction sets the top bit of a byte that is below a space, or that the mask has turned into zero.
    const control = word - 0x20202020;
    const quote = (word ^ 0x22222222) - 0x01010101;
    const backslash = (word ^ 0x5c5c5c5c) - 0x01010101;
    if (((word | control | quote | backslash) & 0x80808080) !== 0) break;
  }
  return at;
}
