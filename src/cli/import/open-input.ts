import { open } from "node:fs/promises";
import type { Readable } from "node:stream";
import { unreadable } from "./stop.js";

/** `-` is standard input, which has no size. */
export async function openInput(file: string): Promise<{ stream: Readable; size: number | undefined }> {
  if (file === "-") return { stream: process.stdin, size: undefined };
  const handle = await open(file).catch((error: Error) => Promise.reject(unreadable(file, error)));
  return { size: (await handle.stat()).size, stream: handle.createReadStream() };
}
