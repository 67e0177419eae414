import { hash } from "node:crypto";
import { cp, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { cached, condaPrefix, run } from "./install.js";

const SOURCES = fileURLToPath(new URL("../../test/grpc/go", import.meta.url));
const SCHEMA = fileURLToPath(new URL("../../src/grpc/sink.proto", import.meta.url));

export async function installGrpcurl(): Promise<string> {
  return join(await condaPrefix("grpcurl", "1.9"), "bin/grpcurl");
}

/** The Go program that checks Sink's contract, with stubs from protoc. It is built again when its sources change. */
export async function installGoClient(): Promise<string> {
  const go = join(await condaPrefix("go-nocgo", "1.26"), "bin/go");
  const protoc = join(await condaPrefix("libprotobuf", "7.35"), "bin/protoc");
  const files = [SCHEMA, ...(await readdir(SOURCES)).sort().map((name) => join(SOURCES, name))];
  const digest = hash("sha256", Buffer.concat(await Promise.all(files.map((file) => readFile(file)))));
  const folder = await cached(`go-client-${digest.slice(0, 12)}`, async (into) => {
    const runGo = (...args: string[]) => run("env", ["-u", "GOROOT", "CGO_ENABLED=0", go, ...args], into);
    await cp(SOURCES, into, { recursive: true });
    await cp(SCHEMA, join(into, "sink.proto"));
    await runGo("build", "-o", "bin/", "tool");
    const generators = ["go", "go-grpc"].flatMap((name) => [
      `--plugin=bin/protoc-gen-${name}`,
      `--${name}_out=.`,
      `--${name}_opt=paths=source_relative,Msink.proto=sluice.test/contract;contract`,
    ]);
    await run(protoc, [...generators, "sink.proto"], into);
    await runGo("test", "-c", "-vet=off", "-o", "contract");
  });
  return join(folder, "contract");
}
