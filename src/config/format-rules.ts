import { FORMAT_NAMES, type FormatName, FORMATS } from "../actors/sources/formats/catalog.js";
import type { Format } from "../actors/sources/formats/format.js";
import { givenFormat, type RecordFormats } from "../actors/sources/record-readers.js";

type Setting = Format["takes"][number];

/** Holds a source's keys to what the descriptors of its formats take and need. */
export function checkFormats(
  source: RecordFormats & { readonly registry?: unknown },
  refuse: (key: string, message: string) => void,
): void {
  const takes = (format: FormatName | undefined, setting: Setting): boolean =>
    format !== undefined && FORMATS[format].takes.includes(setting);
  const needs = (prefix: string, setting: Setting): string => {
    const formats = FORMAT_NAMES.filter((name) => takes(name, setting));
    return `needs ${formats.map((name) => `\`${prefix}format: ${name}\``).join(" or ")}`;
  };
  const hasRegistry = source.registry !== undefined;

  for (const prefix of ["", "key_", "header_"] as const) {
    const schema = source[`${prefix}schema`];
    const format = givenFormat(source[`${prefix}format`], schema);
    for (const setting of ["schema", "message"] as const) {
      if (source[`${prefix}${setting}`] !== undefined && !takes(format, setting))
        refuse(prefix + setting, needs(prefix, setting));
    }
    if (format === undefined || !FORMATS[format].needsSchema) continue;
    if (prefix === "" && (schema !== undefined) === hasRegistry)
      refuse("format", `is ${format}, which needs either a \`schema\` file or a \`registry\`, and not both`);
    if (prefix === "key_" && schema === undefined && !hasRegistry)
      refuse("key_format", `is ${format}, which needs a \`key_schema\` file or a \`registry\``);
    if (prefix === "header_" && schema === undefined)
      refuse("header_format", `is ${format}, which needs a \`header_schema\` file`);
  }
  if (hasRegistry && !takes(source.format, "registry") && !takes(source.key_format, "registry"))
    refuse("registry", `${needs("", "registry")}, or such a \`key_format\``);
  for (const key of ["decimals", "timestamps", "non_finite"] as const) {
    if (key === "decimals" && source.decimals === "exact" && source.format === "json") continue;
    if (source[key] !== undefined && !takes(source.format, "types")) refuse(key, needs("", "types"));
  }
}
