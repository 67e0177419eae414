import { resolve } from "node:path";
import { startVitest } from "vitest/node";
import { mutated, type Mutation } from "./mutations.js";

/** The names of the tests in a file that fail, with the mutation if one is given. */
async function failuresIn(testFile: string, mutation?: Mutation): Promise<string[]> {
  const transform = (text: string, path: string): string =>
    mutation && path === resolve(mutation.file) ? mutated(text, mutation) : text;
  const vitest = await startVitest(
    "test",
    [testFile],
    { watch: false, mode: "quick", reporters: [{}] },
    { plugins: [{ name: "mutation", enforce: "pre", transform }] },
  );
  await vitest.close();
  const modules = vitest.state.getTestModules();
  return modules.flatMap(({ children }) => [...children.allTests("failed")].map(({ name }) => name));
}

/** Names a test that passes with the mechanism, and fails without it. */
export async function stagedComplaint(mutation: Mutation, testFile: string): Promise<string | undefined> {
  // Vitest sets the exit code when a test fails, which here is the wanted outcome.
  const { exitCode } = process;
  const [failed] = await failuresIn(testFile, mutation);
  process.exitCode = exitCode;
  if (failed === undefined) return undefined;
  if ((await failuresIn(testFile)).includes(failed))
    throw new Error(`"${failed}" fails with no mutation too`);
  return `the test "${failed}"`;
}
