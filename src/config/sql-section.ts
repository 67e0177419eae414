import { z } from "zod";
import { parsePath } from "../model/address.js";
import { Failure } from "../model/failure.js";
import { kafkaKeys } from "./drivers/kafka.js";
import { registrySection } from "./sources-section.js";
import { parsedBy, section, size, text } from "./values.js";

export const SQL_DEFAULTS = { into: "sink://local/sql/{name}", maxGroupBytes: 2 ** 20 };

const collections = parsedBy((given) => {
  const path = parsePath(given.replace("{name}", "name"));
  if (path instanceof Failure || !/^[^{}]*\{name\}[^{}/]*$/.test(given) || path.store !== given.split("/")[2])
    return "must be a path with {name} in its last part, such as sink://primary/shop/{name}";
  return { text: given, store: path.store, segments: path.segments.length };
});

export const sqlSection = section({
  file: text,
  into: collections.prefault(SQL_DEFAULTS.into),
  brokers: z.record(text, section(kafkaKeys)).default({}),
  proto: text.optional(),
  registry: registrySection.optional(),
  max_group_bytes: size.default(SQL_DEFAULTS.maxGroupBytes),
});

export type SqlConfig = z.output<typeof sqlSection>;
