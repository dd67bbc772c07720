const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/**
 * Measures JSON text as it arrives, without building it: parsing a million small values takes seconds and many times
 * their size. Each call takes the next bytes and returns the totals so far. An empty list or object counts twice.
 */
export function createShapeMeter(): (bytes: Uint8Array) => { values: number; depth: number } {
  let [values, level, depth] = [1, 0, 0];
  let [inString, isEscaped] = [false, false];
  return (bytes) => {
    for (let index = 0; index < bytes.length; index++) {
      const byte = bytes[index];
      if (isEscaped) isEscaped = false;
      else if (byte === QUOTE) inString = !inString;
      else if (inString) isEscaped = byte === BACKSLASH;
      else if (byte === COMMA) values++;
      else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) level--;
      else if (byte === OPEN_LIST || byte === OPEN_OBJECT) {
        values++;
        depth = Math.max(depth, ++level);
      }
    }
    return { values, depth };
  };
}
