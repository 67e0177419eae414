import { z } from "zod";
import { SCOPES } from "./access.js";
import { count, duration, flag, integer, listOf, section, size, text } from "./values.js";

export const bearerToken = z
  .string()
  .regex(/^[!-~]+$/, "must be printable ASCII, not empty and without spaces");

export const httpSection = section({
  host: text.default("127.0.0.1"),
  port: integer(0, 65_535).default(8080),
  allow_unauthenticated: flag.default(false),
  allowed_hosts: z
    .array(z.string().regex(/^[\w.-]+$/, "must be a host name, with no scheme or port"))
    .default([]),
  tokens: listOf(section({ token: bearerToken, scopes: listOf(z.enum(SCOPES)) }))
    .refine(
      (tokens) => new Set(tokens.map(({ token }) => token)).size === tokens.length,
      "lists a token twice",
    )
    .optional(),
  tls: section({ cert_file: text, key_file: text, passphrase: text.optional() }).optional(),
  max_connections: count.default(10_000),
  max_transfer_bytes: size.prefault("128MiB"),
  transfer_timeout: duration.prefault("60s"),
  keep_alive_timeout: duration.prefault("75s"),
});
