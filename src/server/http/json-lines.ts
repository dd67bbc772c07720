import { isJsonObject } from "../../domain/json.js";

const CHUNK_CHARS = 64 * 1024;

/** One line of JSON for each value, in small chunks, so that a large value is never copied whole. */
export function* formatJsonLines(values: readonly object[]): Generator<string, void> {
  let chunk = "";
  for (const value of values) {
    for (const piece of formatPieces(value)) {
      chunk += piece;
      if (chunk.length < CHUNK_CHARS) continue;
      yield chunk;
      chunk = "";
    }
    chunk += "\n";
  }
  if (chunk) yield chunk;
}

function* formatPieces(value: unknown): Generator<string, void> {
  if (typeof value === "string" && value.length > CHUNK_CHARS) {
    yield '"';
    // The halves of a pair that is cut in two are escaped, and read back as the pair.
    for (let at = 0; at < value.length; at += CHUNK_CHARS) {
      yield JSON.stringify(value.slice(at, at + CHUNK_CHARS)).slice(1, -1);
    }
    yield '"';
  } else if (Array.isArray(value)) {
    yield "[";
    for (const [index, item] of value.entries()) {
      if (index > 0) yield ",";
      yield* formatPieces(item);
    }
    yield "]";
  } else if (isJsonObject(value)) {
    yield "{";
    const entries = Object.entries(value).filter(([, inner]) => inner !== undefined);
    for (const [index, [key, inner]] of entries.entries()) {
      yield `${index > 0 ? "," : ""}${JSON.stringify(key)}:`;
      yield* formatPieces(inner);
    }
    yield "}";
  } else yield JSON.stringify(value);
}
