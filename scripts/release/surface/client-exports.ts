import { join } from "node:path";
import ts from "typescript";

/** What the package exports, values and types alike, with the public members of those that are Sluice's own. */
export function clientExports(checkout: string): string[] {
  const entry = join(checkout, "src/client/index.ts");
  const program = ts.createProgram([entry], {
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2023,
    lib: ["lib.es2023.d.ts"],
    strict: true,
    types: [],
  });
  const checker = program.getTypeChecker();
  const isOwn = ({ declarations = [] }: ts.Symbol) =>
    declarations.some((declaration) => !declaration.getSourceFile().isDeclarationFile);

  const membersOf = (name: string, type: ts.Type): string[] => {
    if (type.isUnion()) return type.types.flatMap((branch) => membersOf(name, branch));
    if (type.isStringLiteral()) return [`${name} = ${type.value}`];
    const members = type.getProperties().filter((member) => isOwn(member) && !member.name.startsWith("#"));
    // The compiler's name for a member such as `[Symbol.asyncDispose]` ends in a number of its own.
    return members.map((member) => `${name}.${member.name.replace(/^__@(\w+)@\d+$/, "[$1]")}`);
  };

  const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)!)!);
  const lines = exported.flatMap((symbol) => {
    const target = symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
    const typeOnly = symbol.declarations?.some(ts.isTypeOnlyImportOrExportDeclaration);
    const isValue = !typeOnly && (target.flags & ts.SymbolFlags.Value) !== 0;
    const members = membersOf(symbol.name, checker.getDeclaredTypeOfSymbol(target));
    return [symbol.name, ...(isValue ? [`${symbol.name} at run time`] : []), ...members];
  });
  return [...new Set(lines)].sort();
}
