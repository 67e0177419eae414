/** The type byte of a BSON element. `JSON_NUMBER`, in document.ts, is ours. */
export const DOUBLE = 0x01;
export const STRING = 0x02;
export const OBJECT = 0x03;
export const ARRAY = 0x04;
export const BINARY = 0x05;
export const UNDEFINED = 0x06;
export const OBJECT_ID = 0x07;
export const BOOLEAN = 0x08;
export const DATETIME = 0x09;
export const NULL = 0x0a;
export const REGEX = 0x0b;
export const DB_POINTER = 0x0c;
export const CODE = 0x0d;
export const SYMBOL = 0x0e;
export const CODE_WITH_SCOPE = 0x0f;
export const INT32 = 0x10;
export const TIMESTAMP = 0x11;
export const INT64 = 0x12;
export const DECIMAL128 = 0x13;
export const MAX_KEY = 0x7f;
export const MIN_KEY = 0xff;

/** The binary subtype that repeats its length inside its data. */
export const OLD_BINARY_SUBTYPE = 2;
export const UUID_SUBTYPE = 4;
export const UUID_BYTES = 16;

const NAMES: Readonly<Record<number, string>> = {
  [DOUBLE]: "double",
  [STRING]: "string",
  [OBJECT]: "object",
  [ARRAY]: "array",
  [BINARY]: "binary",
  [UNDEFINED]: "undefined",
  [OBJECT_ID]: "ObjectId",
  [BOOLEAN]: "boolean",
  [DATETIME]: "datetime",
  [NULL]: "null",
  [REGEX]: "regular expression",
  [DB_POINTER]: "DBPointer",
  [CODE]: "code",
  [SYMBOL]: "symbol",
  [CODE_WITH_SCOPE]: "code with scope",
  [INT32]: "int32",
  [TIMESTAMP]: "timestamp",
  [INT64]: "int64",
  [DECIMAL128]: "decimal128",
  [MAX_KEY]: "MaxKey",
  [MIN_KEY]: "MinKey",
};

/** Undefined for a byte that is no BSON type. */
export function typeName(type: number): string | undefined {
  return NAMES[type];
}
