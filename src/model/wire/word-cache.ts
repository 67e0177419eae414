const SLOTS = 512;
const LONGEST = 32;
const words = new Array<string>(SLOTS).fill("");

/** The text of a few ASCII bytes, with no allocation when it was seen lately. Undefined for any other bytes. */
export function cachedWord(bytes: Buffer, start: number, end: number): string | undefined {
  const length = end - start;
  if (length > LONGEST) return undefined;
  const slot = (length * 61 + (bytes[start] ?? 0) * 7 + (bytes[end - 1] ?? 0)) % SLOTS;
  const cached = words[slot] ?? "";
  let same = cached.length === length;
  for (let index = 0; same && index < length; index++)
    same = cached.charCodeAt(index) === bytes[start + index];
  if (same) return cached;
  for (let at = start; at < end; at++) if ((bytes[at] ?? 0) >= 0x80) return undefined;
  // A property key is interned, which makes comparing it with a literal one instruction.
  const [word = ""] = Object.keys({ [bytes.toString("latin1", start, end)]: 0 });
  return (words[slot] = word);
}
