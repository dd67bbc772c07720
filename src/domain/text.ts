const isLowSurrogate = (text: string, index: number): boolean => (text.charCodeAt(index) & 0xfc00) === 0xdc00;

/** The start of a text, without splitting a character. */
export function headOf(text: string, maxChars: number): string {
  return text.slice(0, isLowSurrogate(text, maxChars) ? maxChars - 1 : maxChars);
}

/** Keeps the head and the tail of a long text, and says how much lay between. */
export function shorten(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const half = Math.floor(maxChars / 2);
  const head = headOf(text, half);
  const tailStart = text.length - half;
  const tail = text.slice(isLowSurrogate(text, tailStart) ? tailStart + 1 : tailStart);
  return `${head}\n[… ${text.length - head.length - tail.length} characters left out …]\n${tail}`;
}
