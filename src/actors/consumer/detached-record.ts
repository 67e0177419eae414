import type { LogRecord } from "../../mailboxes/log.js";

/** A fetched record is a view of the whole reply, and keeps all of it in memory. This copy does not. */
export function detached({ offset, timestampMs, key, value, headers }: LogRecord): LogRecord {
  return {
    offset,
    timestampMs,
    key: key && Buffer.from(key),
    value: value && Buffer.from(value),
    headers: Object.fromEntries(
      Object.entries(headers).map(([name, text]) => [name, text && Buffer.from(text)]),
    ),
  };
}
