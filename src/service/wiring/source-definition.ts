// A source's definition is its configuration as plain data, less its connections, with the limits that it decodes
// under and every text that it names. Those texts are whatever `buildDecoder` asked for when it built this process's
// own decoder, so a new format or key is stored with no more work, provided that it reads through `SourceInputs`.

import { z } from "zod";
import type { DecoderRecipe } from "../../actors/consumer/definitions.js";
import type { RecordDecoder } from "../../actors/topics/consumed-topic.js";
import { ConfigError } from "../../config/config-error.js";
import { kafkaKeys } from "../../config/drivers/kafka.js";
import { type SourceConfig, sourcesSection } from "../../config/sources-section.js";
import { invalid } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Program } from "../../model/operation.js";
import { UriTemplate } from "../../model/uri-template.js";
import type { Target } from "../../model/wire/request-context.js";
import { buildDecoder, type SourceInputs } from "./source-decoder.js";

/** These say where records come from and how they are committed. All of a source's secrets are among them. */
export const LEFT_OUT = new Set([
  ...Object.keys(kafkaKeys),
  "group",
  "afresh",
  "start",
  "fold",
  "registry",
  "lateness",
  "idle",
  "keyed",
]);

const definitionSchema = z.strictObject({
  source: z.unknown(),
  files: z.record(z.string(), z.string()),
  programs: z.record(z.string(), z.string()),
  /** Those that a route may name. What a program does is kept by its document's marks, so their texts are not needed. */
  program_names: z.array(z.string()).optional(),
  where: z.string().optional(),
  max_document_bytes: z.number(),
  max_document_depth: z.number(),
});

type Definition = z.infer<typeof definitionSchema>;

/** This process's decoder for the source, and the recipe by which others make the same. */
export async function defineSource(
  source: SourceConfig,
  inputs: SourceInputs,
  target: Target,
  retentionMs: number,
): Promise<{ decoder: RecordDecoder; recipe: DecoderRecipe }> {
  const definition: Definition = {
    source: plainSource(source),
    files: {},
    programs: {},
    max_document_bytes: target.rules.maxBytes,
    max_document_depth: target.rules.maxDepth,
  };
  invariant(
    sourcesSection.valueType.safeParse(definition.source).success,
    "a stored source can be read back",
  );
  const decoderFor = await buildDecoder(source, {
    ...inputs,
    file: (name, setting) => (definition.files[name] = inputs.file(name, setting)),
    program: (name, setting) => (definition.programs[name] = inputs.program(name, setting)),
    programs() {
      definition.program_names = [...inputs.programs().keys()].sort();
      return inputs.programs();
    },
    where: (expression) => (definition.where = inputs.where(expression)),
  });
  const build: DecoderRecipe["build"] = (stored) =>
    rebuild(stored, inputs, target).catch((error: unknown) => {
      if (error instanceof ConfigError) return invalid(error.message);
      throw error;
    });
  return { decoder: decoderFor(target), recipe: { definition, retentionMs, build } };
}

function plainSource(source: SourceConfig): unknown {
  const kept = Object.entries(source).filter(([key]) => !LEFT_OUT.has(key));
  const plain = { ...Object.fromEntries(kept), registry: source.registry?.url };
  return JSON.parse(
    JSON.stringify(plain, (_, value: unknown) => (value instanceof UriTemplate ? value.text : value)),
  );
}

async function rebuild(stored: unknown, inputs: SourceInputs, target: Target): Promise<RecordDecoder> {
  const definition = parsed(definitionSchema, stored);
  const textOf = (texts: Record<string, string>, name: string): string => parsed(z.string(), texts[name]);
  const decoderFor = await buildDecoder(parsed(sourcesSection.valueType, definition.source), {
    ...inputs,
    file: (name) => textOf(definition.files, name),
    program: (name) => textOf(definition.programs, name),
    programs() {
      const today = inputs.programs();
      return new Map(
        definition.program_names?.map((name) => [name, today.get(name) ?? removedProgram(name)]),
      );
    },
    where: () => parsed(z.string(), definition.where),
  });
  const { max_document_bytes: maxBytes, max_document_depth: maxDepth } = definition;
  return decoderFor({ ...target, rules: { ...target.rules, maxBytes, maxDepth } });
}

/** The route must give the operations that it gave before. Each of these then fails alone, unless it was applied. */
function removedProgram(name: string): Program {
  return { name, source: 'return function() error("it is not in the configured folder of programs", 0) end' };
}

function parsed<Value>(schema: z.ZodType<Value>, stored: unknown): Value {
  const { data, error } = schema.safeParse(stored);
  if (!error) return data;
  const [issue] = error.issues;
  throw new ConfigError(
    `It is damaged or of a later Sluice, at \`${issue?.path.join(".")}\`: ${issue?.message}.`,
  );
}
