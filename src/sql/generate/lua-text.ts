// Spelling Lua. Whatever a user wrote reaches a program only through `luaString`, so it is never code.

const KEYWORDS = new Set(
  `and break do else elseif end false for function goto if in local nil not or repeat return then true until
  while`.split(/\s+/),
);

/** Lines of code. A list within is a block, and is indented. Nothing stands for no line. */
export type Lines = readonly (string | false | undefined | Lines)[];

export function spell(lines: Lines, indent = ""): string {
  return lines
    .flatMap((line) => {
      if (typeof line === "string") return line === "" ? "" : indent + line;
      return (line && spell(line, `${indent}  `)) || [];
    })
    .join("\n");
}

export function luaString(text: string): string {
  const quote = text.includes('"') && !text.includes("'") ? "'" : '"';
  const escaped = text.replace(/["'\\\p{Cc}\u2028\u2029]/gu, (letter) => {
    if (letter === '"' || letter === "'") return letter === quote ? `\\${letter}` : letter;
    return letter === "\\" ? "\\\\" : `\\u{${letter.charCodeAt(0).toString(16)}}`;
  });
  return quote + escaped + quote;
}

const isName = (name: string): boolean => /^[A-Za-z_]\w*$/.test(name) && !KEYWORDS.has(name);

export function member(table: string, name: string): string {
  return isName(name) ? `${table}.${name}` : `${table}[${luaString(name)}]`;
}

/** A field of a table's constructor. */
export function entry(name: string, value: string): string {
  return `${isName(name) ? name : `[${luaString(name)}]`} = ${value},`;
}
