import { integer, section, text } from "./values.js";

/** Tokens, TLS and the limits on connections are those of `http`. */
export const grpcSection = section({
  host: text.default("127.0.0.1"),
  port: integer(0, 65_535).default(50_051),
});
