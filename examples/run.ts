// Starts Sluice on an example's configuration in a temporary folder, plays its sample.yaml, and prints what is left.
import { Argument, program } from "commander";
import { parse } from "yaml";
import { startSluice } from "../scripts/servers/sluice.js";
import { EXAMPLES, fileOf, programsOf } from "./files.js";

interface Step {
  readonly say: string;
  readonly produce?: Record<string, object[]>;
  readonly write?: object[];
  readonly idempotency_key?: string;
}

interface Results {
  readonly results: { status: string; failure?: { message: string } }[];
}

const [example] = program
  .name("npm run example --")
  .description("Runs an example of docs/cookbook.md on the embedded Store and Log")
  .addArgument(new Argument("<name>").choices(EXAMPLES))
  .showHelpAfterError(`The examples are ${EXAMPLES.join(", ")}.`)
  .parse().args as [string];

const config = fileOf(example, "sluice.yaml");
const sluice = await startSluice({ config, files: programsOf(example) });

async function call<Body>(path: string, request?: object, headers?: Record<string, string>): Promise<Body> {
  const { status, text, body } = await (request ? sluice.post(path, request, headers) : sluice.get(path));
  if (status !== 200) throw new Error(`${path} answered ${status}: ${text}`);
  return body as Body;
}

async function play({ say, produce = {}, write, idempotency_key }: Step): Promise<void> {
  console.log(say);
  for (const [topic, records] of Object.entries(produce)) {
    const { results } = await call<Results>(`/v1/topics/local/${topic}`, { records });
    for (const { failure } of results) if (failure) console.log(`  ${failure.message}`);
  }
  if (write) {
    const operations = write.map((operation) => ({ action: "merge", ...operation }));
    const { results } = await call<Results>(
      "/v1/write",
      { completion_mode: "WAIT_UNTIL_APPLIED", operations },
      idempotency_key === undefined ? {} : { "idempotency-key": idempotency_key },
    );
    for (const result of results) console.log(`  ${JSON.stringify(result)}`);
  }
  await call("/v1/flush", { store: "local", deep: true, timeout_ms: 120_000 });
}

async function printDocuments(): Promise<void> {
  const { paths } = await call<{ paths: string[] }>("/v1/stores/local/paths");
  for (const path of paths) {
    console.log(`\n${path}`);
    const { documents } = await call<{ documents: { uri: string }[] }>("/v1/scan", { path });
    for (const { uri } of documents) {
      // As text, since JSON.parse would make a float of a decimal.
      const { text } = await sluice.get(uri.replace("sink://", "/v1/documents/"));
      console.log(`  ${uri.slice(path.length + 1)}  ${text}`);
    }
  }
}

async function printEvents(): Promise<void> {
  const { outputs = {} } = parse(config) as { outputs?: Record<string, { topic: string }> };
  for (const { topic } of Object.values(outputs)) {
    console.log(`\nThe topic ${topic}`);
    const { records } = await call<{ records: { key: string; value: unknown }[] }>(
      `/v1/topics/local/${topic}`,
    );
    for (const { key, value } of records) console.log(`  ${key}  ${JSON.stringify(value)}`);
  }
}

try {
  for (const step of parse(fileOf(example, "sample.yaml")) as Step[]) await play(step);
  await printDocuments();
  await printEvents();
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  await sluice.stop();
}
