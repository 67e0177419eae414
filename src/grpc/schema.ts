import { fileURLToPath } from "node:url";
import { loadSync, type MethodDefinition, type ServiceDefinition } from "@grpc/proto-loader";
import type { MethodName } from "./methods.js";

type Service<Name extends string> = Record<Name, MethodDefinition<object, object>>;

const files = ["sink.proto", "health.proto"].map((name) => fileURLToPath(new URL(name, import.meta.url)));

/** Messages are plain objects with camelCase fields, and an enum's value is its name. */
const SCHEMA = loadSync(files, { defaults: true, enums: String, longs: Number });
/** For reflection, which must show the fields as the schema spells them. */
export const loadAsWritten = () => loadSync(files, { keepCase: true });
export const SINK = SCHEMA["sink.v1.Sink"] as ServiceDefinition as Service<MethodName>;
export const HEALTH = SCHEMA["grpc.health.v1.Health"] as ServiceDefinition as Service<"Check" | "Watch">;
