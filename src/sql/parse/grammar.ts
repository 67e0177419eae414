// The grammar, for peggy. Its actions build the nodes of syntax.ts. Each token takes the white space after it.

/** These name nothing unless they are in backticks. */
const RESERVED =
  `all and as between by case create cross distinct div else exists false from full group having in inner
  interval is join left like limit mod natural not null on or order over right select then true union when where
  with`.split(/\s+/);

const KEYWORDS = [
  ...RESERVED,
  ..."both cast end for key leading materialized meta primary sink source trailing use view".split(" "),
];

const STATEMENTS = String.raw`
File = _ SEMICOLON* statements:(@Statement (SEMICOLON+ / !.))* { return statements.filter(Boolean); }

Statement
  = USE Word { return null; }
  / CREATE created:(Source / View / Sink / OtherObject) { return { ...created, at: at() }; }
  / word:Word &{ return Object.hasOwn(options.refusals.statements, word.text); } {
      error(options.refusals.statements[word.text]);
    }

OtherObject = word:Word &{ return Object.hasOwn(options.refusals.objects, word.text); } {
    error(options.refusals.objects[word.text]);
  }

Source = SOURCE name:Name OPEN elements:Element|1.., COMMA| COMMA? CLOSE given:Options {
    return { kind: "source", name, elements, options: given };
  }

Element
  = PRIMARY KEY OPEN names:Word|1.., COMMA| CLOSE { return { kind: "key", names, at: at() }; }
  / name:Word type:Type required:(NOT NULL { return true; } / NULL { return false; })? primary:(PRIMARY KEY)? {
      return { kind: "column", name, type, required: required === true, primary: primary !== null };
    }

Type = name:TypeWord sizes:(OPEN @Integer|1..2, COMMA| CLOSE)? { return { name, sizes: sizes ?? [] }; }
TypeWord "a type" = Word

View = MATERIALIZED VIEW definition:Definition { return { kind: "view", ...definition }; }
Sink = SINK definition:Definition { return { kind: "sink", ...definition }; }

Definition = name:Name first:Options? AS selects:Query last:Options? {
    return { name, selects, options: [...(first ?? []), ...(last ?? [])] };
  }

Options = WITH OPEN @Option|.., COMMA| COMMA? CLOSE
Option = name:Word EQUALS value:OptionValue { return { name, value }; }

OptionValue
  = value:Text { return { kind: "text", value, at: at() }; }
  / digits:Number { return { kind: "number", digits, at: at() }; }
  / OPEN (Text EQUALS Text)|1.., COMMA| COMMA? CLOSE { return { kind: "properties", at: at() }; }
  / OPEN selectors:Selector|.., COMMA| COMMA? CLOSE { return { kind: "selectors", selectors, at: at() }; }

Selector
  = META OPEN meta:Text CLOSE path:Step* { return { meta: meta.toLowerCase(), path, at: at() }; }
  / first:(word:Word { return word.written; } / Index) path:Step* {
      return { meta: null, path: [first, ...path], at: at() };
    }

Step = DOT word:Word { return word.written; } / Index
Index = "[" _ @(Integer / Text) "]" _
`;

const QUERIES = String.raw`
Query = Select|1.., Union|
Union = UNION ALL / UNION { refuse("union"); }

Select
  = OPEN @Select CLOSE
  / WITH { refuse("subquery"); }
  / SELECT distinct:DISTINCT? items:Item|1.., COMMA| FROM NoSubquery from:Name alias:Alias? NoJoin
    where:(WHERE @Term)? groupBy:(GROUP BY @Term|1.., COMMA|)? having:(HAVING @Term)? NoOrder {
      return { distinct: distinct !== null, items, from, alias, where, groupBy: groupBy ?? [], having, at: at() };
    }

Item
  = term:Star { return { term, alias: null }; }
  / term:Term alias:Alias? { return { term, alias }; }

Star = of:(@Name DOT)? "*" _ { return { kind: "star", of, at: at() }; }
Alias = AS @(Name / QuotedName) / Name
QuotedName = written:Text { return name(written); }

// A predicate adds nothing to what an error says was expected.
NoSubquery = !((OPEN+ SELECT / EXISTS) { refuse("subquery"); })
NoJoin = !((JOIN / INNER / LEFT / RIGHT / FULL / CROSS / NATURAL / COMMA) { refuse("join"); })
NoOrder = !(ORDER BY { refuse("order"); } / LIMIT { refuse("limit"); })
NoOver = !(OVER { refuse("over"); })
`;

const TERMS = String.raw`
Filter = _ @Term

Term = operands:Conjunction|1.., Or| { return operands.length > 1 ? apply("or", ...operands) : operands[0]; }
Conjunction = operands:Negation|1.., And| { return operands.length > 1 ? apply("and", ...operands) : operands[0]; }
Negation = Not operand:Negation { return apply("not", operand); } / Predicate

Predicate = head:Sum tests:Test* { return tests.reduce((left, test) => test(left), head); }

Test
  = operator:Comparator right:Sum { return test(false, operator === "!=" ? "<>" : operator, right); }
  / Is not:NOT? NULL { return test(not, "is null"); }
  / Is not:NOT? value:Truth { return test(not, "is " + value); }
  / not:Not? In NoSubquery OPEN list:Term|1.., COMMA| CLOSE { return test(not, "in", ...list); }
  / not:Not? Between low:Sum AND high:Sum { return test(not, "between", low, high); }
  / not:Not? Like pattern:Sum { return test(not, "like", pattern); }

Sum = head:Product tail:(Additive Product)* { return chain(head, tail); }
Product = head:Signed tail:(Multiplicative Signed)* { return chain(head, tail); }

Signed
  = Minus digits:Operand_Number { return { kind: "number", digits: "-" + digits, at: at() }; }
  / Minus operand:Signed { return apply("negate", operand); }
  / Plus @Signed
  / NoSubquery @Primary

Primary
  = digits:Operand_Number { return { kind: "number", digits, at: at() }; }
  / value:Operand_Text { return { kind: "text", value, at: at() }; }
  / value:Operand_Constant { return { kind: "constant", value, at: at() }; }
  / Operand_Open @Term CLOSE
  / Operand_Case subject:Term? branches:Branch+ otherwise:(ELSE @Term)? END {
      return { kind: "case", subject, branches, otherwise, at: at() };
    }
  / Operand_Cast operand:Term AS type:Type Word? CLOSE { return { kind: "cast", operand, type, at: at() }; }
  / Operand_Interval count:(Number / Text) unit:Word { return { kind: "interval", count, unit, at: at() }; }
  / name:Operand_Typed operand:(value:Text { return { kind: "text", value, at: at() }; }) {
      const places = /\.(\d{1,6})/.exec(operand.value)?.[1].length;
      return { kind: "cast", operand, type: { name, sizes: places && name.text !== "date" ? [places] : [] }, at: at() };
    }
  / @Call NoOver
  / of:Operand_Qualifier? name:Operand_Name { return { kind: "column", of, name, at: at() }; }

Branch = WHEN when:Term THEN then:Term { return { when, then }; }

Call
  = name:Operand_Function &{ return name.text === "trim"; }
    side:(BOTH { return "trim"; } / LEADING { return "ltrim"; } / TRAILING { return "rtrim"; })?
    first:Term? last:(FROM @Term)? CLOSE {
      const operands = [last, first].filter(Boolean);
      return { kind: "call", name: { ...name, text: side ?? "trim" }, distinct: false, operands, at: at() };
    }
  / name:Operand_Function &{ return name.text !== "trim"; }
    distinct:DISTINCT? operands:(Star / Term)|.., (COMMA / Preposition)| CLOSE {
      return { kind: "call", name, distinct: distinct !== null, operands, at: at() };
    }

// As in substring(name from 2 for 3).
Preposition = &(FROM / FOR) Word

Operand_Number "an expression" = Number
Operand_Text "an expression" = Text
Operand_Constant "an expression" = Truth / NULL { return null; }
Operand_Open "an expression" = OPEN
Operand_Case "an expression" = CASE
Operand_Cast "an expression" = CAST OPEN
Operand_Interval "an expression" = INTERVAL
Operand_Typed "an expression" = @word:Word &{ return word.text === "timestamp" || word.text === "date"; } &["']
Operand_Function "an expression" = @(Name / &(MOD / LEFT / RIGHT) @Word) OPEN
Operand_Qualifier "an expression" = @Name DOT
Operand_Name "an expression" = Name
Minus "an expression" = "-" _
Plus "an expression" = "+" _
Truth = TRUE { return true; } / FALSE { return false; }

Or "an operator" = OR / "||" _ { refuse("pipes"); }
And "an operator" = AND
Not "an operator" = NOT
Is "an operator" = IS
In "an operator" = IN
Between "an operator" = BETWEEN
Like "an operator" = LIKE
Comparator "an operator" = @$("<=>" / "<=" / ">=" / "<>" / "!=" / [=<>]) _
Additive "an operator" = @[+-] _
Multiplicative "an operator" = @[*/%] _ / DIV { return "div"; } / MOD { return "%"; }
`;

const TOKENS = String.raw`
Name "a name" = !Reserved @Word
Reserved = word:$Letter+ &{ return options.reserved.has(word.toLowerCase()); }
Word "a name" = written:($(![0-9] Letter+) / "\x60" @$[^\x60\0-\x1f]+ "\x60") _ { return name(written); }
Letter = [a-z0-9_\u00c0-\u1fff\u3040-\ud7ff]i

Integer "a number" = digits:$[0-9]+ _ { return Number(digits); }
Number "a number" = @$(([0-9]+ ("." [0-9]*)? / "." [0-9]+) ("e"i [+-]? [0-9]+)?) !Letter _

Text "text in quotes"
  = "'" parts:($[^'\\]+ / "''" { return "'"; } / Escape)* "'" _ { return parts.join(""); }
  / '"' parts:($[^"\\]+ / '""' { return '"'; } / Escape)* '"' _ { return parts.join(""); }
  / ["'] { error("This quote is never closed."); }

Escape = "\\" letter:. { return ESCAPES[letter] ?? letter; }

OPEN '"("' = "(" _
CLOSE '")"' = ")" _
COMMA '","' = "," _
DOT '"."' = "." _
EQUALS '"="' = "=" _
SEMICOLON '";"' = ";" _

_ "white space" = ([ \t\r\n\f\u00a0]+ / "--" [^\r\n]* / Comment)* {
    const { start, end } = range();
    if (end > start) tokenEnds.set(end, start);
  }

Comment = "/*" (!"*/" .)* "*/" / "/*" { error("This comment is never closed."); }
`;

const ACTIONS = String.raw`{
  const ESCAPES = { 0: "\0", b: "\b", n: "\n", r: "\r", t: "\t", Z: "\x1a", "%": "\\%", _: "\\_" };
  // By the end of some white space, the end of the token before it.
  const tokenEnds = new Map();
  const at = () => {
    const { start, end } = range();
    return { start: options.shift + start, end: options.shift + (tokenEnds.get(end) ?? end) };
  };
  const refuse = (clause) => error(options.refusals.clauses[clause]);
  const name = (written) => ({ text: written.toLowerCase(), written, at: at() });
  const operation = (operator, operands, at) => ({ kind: "operator", operator, operands, at });
  const apply = (operator, ...operands) => operation(operator, operands, at());
  const chain = (head, tail) =>
    tail.reduce(
      (left, [operator, right]) => operation(operator, [left, right], { start: at().start, end: right.at.end }),
      head,
    );
  const test = (negated, operator, ...rest) => {
    const { end } = at();
    return (left) => {
      const plain = operation(operator, [left, ...rest], { start: left.at.start, end });
      return negated ? operation("not", [plain], plain.at) : plain;
    };
  };
}`;

const keywordRules = KEYWORDS.map((word) => `${word.toUpperCase()} '"${word}"' = "${word}"i !Letter _`);

export const GRAMMAR = [ACTIONS, STATEMENTS, QUERIES, TERMS, TOKENS, ...keywordRules].join("\n");
export const RESERVED_WORDS: ReadonlySet<string> = new Set(RESERVED);
