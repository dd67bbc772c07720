const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

/** Never more characters than bytes. What is not UTF-8 becomes U+FFFD, and NUL, which stores refuse, becomes ␀. */
export const textOf = (bytes: Buffer): string => bytes.toString("utf8").replaceAll("\0", "␀");

/** Drops a last character whose bytes are not all there. */
export function withWholeEnd(bytes: Buffer): Buffer {
  for (let back = 1; back <= 3; back++) {
    const byte = bytes.at(-back);
    if (byte === undefined || byte < 0x80) break;
    if (isContinuation(byte)) continue;
    const needs = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : 2;
    return back < needs ? bytes.subarray(0, -back) : bytes;
  }
  return bytes;
}

/** Drops the remains of a character that began earlier. */
export function withWholeStart(bytes: Buffer): Buffer {
  let start = 0;
  while (start < 3 && isContinuation(bytes[start])) start++;
  return bytes.subarray(start);
}
