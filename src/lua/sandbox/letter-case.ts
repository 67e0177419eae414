/** Greek letters with a iota below: their full upper case is two letters, but they also have one of their own. */
const IOTA_BELOW = /[\u1f80-\u1f87\u1f90-\u1f97\u1fa0-\u1fa7\u1fb3\u1fc3\u1ff3]/;

/** Unicode's simple mapping, one code point to one. JavaScript's own turns ß into SS. */
export function upperCase(text: string): string {
  const full = text.toUpperCase();
  if (full.length === text.length) return full;
  return text.replace(/\p{Changes_When_Uppercased}/gu, (letter) => {
    const code = letter.charCodeAt(0);
    if (IOTA_BELOW.test(letter)) return String.fromCharCode(code + (code < 0x1fb0 ? 8 : 9));
    const upper = letter.toUpperCase();
    return upper.length === letter.length ? upper : letter;
  });
}

/** Likewise. JavaScript's own gives İ a second code point, and a Σ that ends a word another letter than elsewhere. */
export function lowerCase(text: string): string {
  return text.replaceAll("İ", "i").replaceAll("Σ", "σ").toLowerCase();
}
