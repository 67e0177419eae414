/** A library function was given what it cannot take. It becomes a Lua error that begins with the function's name. */
export class Misuse extends Error {}
