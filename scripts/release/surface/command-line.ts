import { type RunOptions, runSluice } from "../../servers/sluice.js";

/** The entries under one heading of a help text, each as its term and its description. */
function entriesOf(help: string, heading: string): { term: string; description: string }[] {
  const section = help.split("\n\n").find((paragraph) => paragraph.startsWith(`${heading}:\n`)) ?? "";
  const entries = section.split(/^ {2}(?=\S)/m).slice(1);
  return entries.map((entry) => {
    const [term = "", ...description] = entry.trim().split(/\s{2,}/);
    return { term, description: description.join(" ") };
  });
}

/** Each command and flag, with a flag's choices and its variable. `…` follows a flag that takes a value. */
export async function commandLine(run: RunOptions = {}, words: readonly string[] = []): Promise<string[]> {
  const { stdout: help, stderr, code } = await runSluice([...words, "--help"], run);
  const command = ["sluice", ...words].join(" ");
  if (code !== 0) throw new Error(`${command} --help failed: ${stderr}`);
  const flags = entriesOf(help, "Options").flatMap(({ term, description }) => {
    const choices = /choices: ("[^"]+"(?:, "[^"]+")*)/.exec(description)?.[1] ?? "";
    const variable = /env: (\w+)/.exec(description)?.[1];
    const values = [
      term.includes("<") ? " …" : "",
      ...(JSON.parse(`[${choices}]`) as string[]).map((choice) => ` ${choice}`),
    ];
    if (variable !== undefined) values.push(` $${variable}`);
    const spellings = term.match(/(?<=^|, )--?[\w-]+/g) ?? [];
    return spellings.flatMap((flag) => values.map((value) => `${command} ${flag}${value}`));
  });
  const names = entriesOf(help, "Commands").map(({ term }) => term.split(/[ |]/)[0]!);
  const below: string[] = [];
  for (const name of names) if (name !== "help") below.push(...(await commandLine(run, [...words, name])));
  return [command, ...flags, ...below].sort();
}
