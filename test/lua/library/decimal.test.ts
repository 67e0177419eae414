import { BSON, Decimal128 } from "bson";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import * as Decimals from "../../../src/lua/library/decimal.js";
import { LUA_ENGINES } from "../../../src/lua/limits.js";
import { ByteWriter } from "../../../src/model/codec/byte-writer.js";
import { documentToJson } from "../../../src/model/codec/json-writer.js";
import { useLua } from "./expressions.js";

const spelt = (expression: string) => expression.replaceAll("D(", "sluice.decimal(");

describe.each(LUA_ENGINES)("sluice.decimal on %s", (engine) => {
  const { run, chain, stored, text } = useLua(engine);

  it.each([
    [`D("0.1") + D("0.2")`, "0.3"],
    [`D("1.10") + "2.20"`, "3.30"],
    [`"2.20" + D("1.10")`, "3.30"],
    [`1 - D("0.01")`, "0.99"],
    [`D("19.99") * 3`, "59.97"],
    [`D(19.99) * 0.5`, "9.995"],
    [`D("10.00") / 4`, "2.50"],
    [`D(2) / 3`, "0.6666666666666666666666666666666667"],
    [`-D("0.00")`, "0.00"],
    [`D("-1.5") * 0`, "0.0"],
    [`D("1.5e3")`, "1500"],
    [`D("-.5e-2")`, "-0.005"],
    [`D("9007199254740991") + 2`, "9007199254740993"],
    [`D("2.345"):round(2)`, "2.35"],
    [`D("-2.345"):round(2)`, "-2.35"],
    [`D("2.345"):round(2, "half_even")`, "2.34"],
    [`D("-0.001"):round(2)`, "0.00"],
    [`D("1.5"):round(3)`, "1.500"],
    [`D("1250"):round(-2)`, "1300"],
    [`D("2.5"):round()`, "3"],
    [`D("-2.50"):abs()`, "2.50"],
    [`D("2.50"):tonumber()`, "2.5"],
    [`D("7"):tonumber()`, "7"],
    [`D("1.0") == D("1.00")`, "true"],
    [`D("1.0") == json.null`, "false"],
    [`D("0") == 0`, "false"],
    [`D("0.00"):compare(0)`, "0"],
    [`D("-0.01") < 0`, "true"],
    [`5 >= D("5.00")`, "true"],
    [`"$" .. D("1.50") .. D(1)`, "$1.501"],
    [`string.format("%s", D("1.50"))`, "1.50"],
    [`D("1,5")`, 'sluice.decimal: "1,5" is no decimal number'],
    [`D("")`, 'sluice.decimal: "" is no decimal number'],
    [`D(0/0)`, 'sluice.decimal: "NaN" is no decimal number'],
    [`D(nil)`, "sluice.decimal: the argument must be a decimal, a number or the text of one, got nil"],
    [
      `D(1) + json.null`,
      "decimal +: the right side must be a decimal, a number or the text of one, got null",
    ],
    [`D(1) / "0.0"`, "decimal /: division by zero"],
    [`D("1e400")`, "sluice.decimal: a decimal has at most 400 digits before its point"],
    [`D("1e-300") * "1e-300"`, "decimal *: a decimal has at most 400 digits after its point"],
    [`D(1):round(1.5)`, "decimal:round: places must be a whole number, got 1.5"],
    [`D(1):round(1, "near")`, expect.stringContaining('the mode "near" is none of half_up,')],
  ])("%s gives %s", async (expression, expected) => {
    expect(await text(spelt(expression))).toEqual(expected);
  });

  it.each([
    ["bson", `{"n":{"$numberDecimal":"10.50"}}`, `D(c.n) + 1`, `{"$numberDecimal":"11.50"}`],
    ["bson", `{"n":{"$numberDecimal":"10.50"}}`, `c.n - D(11)`, `{"$numberDecimal":"-0.50"}`],
    ["bson", `{"n":{"$numberDecimal":"1E+3"}}`, `D(c.n)`, `{"$numberDecimal":"1000"}`],
    ["bson", `{"n":{"$numberDecimal":"2.0"}}`, `D(2) == c.n`, "true"],
    ["bson", `{"n":{"$numberDecimal":"NaN"}}`, `D(c.n)`, 'sluice.decimal: "NaN" is no decimal number'],
    ["bson", "{}", `D(1) / 3 * 1000`, `{"$numberDecimal":"333.3333333333333333333333333333333"}`],
    ["bson", "{}", `D(1) / 3 + 10`, expect.stringContaining('Field "v" is a decimal of more than 34 digits')],
    ["json", "{}", `D(1) / 3 + 10`, "10.3333333333333333333333333333333333"],
    ["json", `{"n":10.50}`, `D(c.n) + 1`, "11.50"],
    ["json", `{"n":{"$numberDecimal":"10.50"}}`, `D(c.n)`, "10.50"],
    ["json", `{"n":12345678901234567890.12}`, `D(c.n) + "0.01"`, "12345678901234567890.13"],
    ["json", `{"n":1.10,"m":1.100}`, `D(c.n) + c.m`, "2.200"],
    ["json", `{"n":0.1,"m":0.10000000000000000001}`, `D(c.n)`, expect.stringContaining("the one float 0.1;")],
  ] as const)("in %s with %s, %s is stored as %s", async (dialect, current, expression, expected) => {
    expect(await stored(spelt(expression), { dialect, current })).toEqual(expected);
  });

  it.each([
    ["bson", `{"_id":"k","sum":{"$numberDecimal":"100.00"}}`],
    ["json", `{"sum":100.00}`],
  ] as const)("adds a thousand times 0.10 in %s", async (dialect, expected) => {
    const body = `c = c or {} c.sum = sluice.decimal(c.sum or 0) + i.amount return c`;
    const { document } = await chain(Array(1000).fill(body), { dialect, incoming: `{"amount":"0.10"}` });
    expect(documentToJson(document!, dialect)).toBe(expected);
  });

  it("names the line of a tail call", async () => {
    expect(await run(`\n\nreturn sluice.decimal("x")`)).toContain("failed at line 3: sluice.decimal:");
  });

  it("refuses a decimal that the script has tampered with", async () => {
    expect(await run(spelt(`local d = D(1) d.x = 1`))).toContain("a decimal cannot be changed");
    expect(await run(spelt(`local d = D(1) d[2] = -1 return { d = d }`))).toContain(
      'Field "d" cannot be stored',
    );
  });

  it("stores a table of a decimal's shape as a decimal only where it replaces one", async () => {
    const given = { dialect: "bson", current: `{"_id":"k","a":{"$numberDecimal":"1"},"b":1}` } as const;
    const body = (digits: string) => `c.a = { ["$numberDecimal"] = "${digits}" } c.b = c.a return c`;
    const { document } = await chain([body("9.99")], given);
    expect(BSON.deserialize(document!)).toEqual({
      _id: "k",
      a: Decimal128.fromString("9.99"),
      b: { $numberDecimal: "9.99" },
    });
    expect(await run(body("much"), given)).toContain('Field "a" came in as a BSON value');
  });
});

/** The oracle is fractions of BigInts, which share nothing with the code under test. */
describe("decimal arithmetic", () => {
  const units = fc.oneof(
    fc.bigInt(-100_000n, 100_000n),
    fc.bigInt(-5n, 5n).map((near) => 2n ** 53n + near),
    fc.bigInt(-(10n ** 16n), 10n ** 16n),
    fc.bigInt(1n - 10n ** 34n, 10n ** 34n - 1n),
  );
  const numbers = fc.record({ n: units, places: fc.nat(20) });
  type Fraction = { n: bigint; places: number };
  const ten = (power: number) => 10n ** BigInt(power);
  const abs = (n: bigint) => (n < 0n ? -n : n);
  const made = ({ n, places }: Fraction) => Decimals.parseDecimal(`${n}e-${places}`);
  const read = (decimal: Decimals.Decimal): Fraction => {
    const [whole, fraction = ""] = Decimals.decimalText(decimal).split(".");
    return { n: BigInt(whole + fraction), places: fraction.length };
  };
  const RUNS = { numRuns: 1000 };

  it("adds, subtracts, multiplies and compares exactly", () => {
    fc.assert(
      fc.property(numbers, numbers, (a, b) => {
        const places = Math.max(a.places, b.places);
        const [x, y] = [a.n * ten(places - a.places), b.n * ten(places - b.places)];
        expect(read(Decimals.add(made(a), made(b)))).toEqual({ n: x + y, places });
        expect(read(Decimals.add(made(a), Decimals.negate(made(b))))).toEqual({ n: x - y, places });
        expect(read(Decimals.multiply(made(a), made(b)))).toEqual({
          n: a.n * b.n,
          places: a.places + b.places,
        });
        expect(Decimals.compare(made(a), made(b))).toBe(Math.sign(Number(x - y)));
      }),
      RUNS,
    );
  });

  it("divides to within half of the 34th digit", () => {
    fc.assert(
      fc.property(numbers, numbers, (a, b) => {
        fc.pre(b.n !== 0n);
        const q = read(Decimals.divide(made(a), made(b)));
        const dividend = a.n * ten(q.places + b.places);
        expect(abs(q.n * b.n * ten(a.places) - dividend) * 2n * ten(33) <= abs(dividend)).toBe(true);
      }),
      RUNS,
    );
  });

  it("rounds in each mode", () => {
    const modes = fc.constantFrom(...Decimals.ROUNDINGS);
    fc.assert(
      fc.property(numbers, fc.nat(22), modes, (a, places, [mode, rounding]) => {
        const [scaled, step] = [abs(a.n) * ten(places), ten(a.places)];
        const [size, twice] = [scaled / step, 2n * (scaled % step)];
        const goesOut = {
          half_up: twice >= step,
          half_even: twice > step || (twice === step && size % 2n === 1n),
          down: false,
          up: twice > 0n,
          floor: twice > 0n && a.n < 0n,
          ceiling: twice > 0n && a.n > 0n,
        }[mode];
        const n = (size + (goesOut ? 1n : 0n)) * (a.n < 0n ? -1n : 1n);
        expect(read(Decimals.round(made(a), places, rounding))).toEqual({ n, places });
      }),
      RUNS,
    );
  });

  it("reads and writes the bytes that the bson package does", () => {
    fc.assert(
      fc.property(numbers, (a) => {
        const bytes = Buffer.from(Decimal128.fromString(`${a.n}e-${a.places}`).bytes);
        const out = new ByteWriter();
        Decimals.writeDecimal(out, made(a), "bson");
        expect(out.take()).toEqual(bytes);
        expect(read(Decimals.readDecimal128(bytes, 0))).toEqual({ ...a });
      }),
      RUNS,
    );
  });
});
