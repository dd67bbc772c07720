import { createReadStream } from "node:fs";
import { type ErrorCode, HoldfastError, messageOf, systemCodeOf } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";

const READ_FAULTS: Record<string, string> = {
  ENOENT: "does not exist; check the path",
  ENOTDIR: "does not exist; check the path",
  EISDIR: "is a directory; name a file in it",
  EACCES: "cannot be read; check its permissions",
};

export class EmptyFileError extends HoldfastError {}

/** The text of a file however an editor saved it, with `\n` for every line break. */
export async function readUserText(path: string, code: ErrorCode): Promise<string> {
  const chunks: Buffer[] = [];
  try {
    // A stream, so that a pipe works and an endless file ends.
    for await (const chunk of createReadStream(path, { end: LIMITS.agents.fileBytes })) chunks.push(chunk);
  } catch (error) {
    const fault = READ_FAULTS[systemCodeOf(error) ?? ""] ?? `cannot be read (${messageOf(error)})`;
    throw new HoldfastError(code, `${path} ${fault}.`, { cause: error });
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > LIMITS.agents.fileBytes)
    throw new HoldfastError(code, `${path} is over ${formatBytes(LIMITS.agents.fileBytes)}; make it smaller.`);

  const text = new TextDecoder(encodingOf(bytes))
    .decode(bytes)
    .replace(/^\ufeff+/, "")
    .replace(/\r\n?/g, "\n");
  // A crash or a full disk leaves such a file, and taking it for one without rules would drop them in silence.
  if (bytes.every((byte) => byte === 0) || /^[\s\0]*$/.test(text)) {
    const message = `${path} is empty, as if it had been cut off; put its content back, or write {} in it if it is meant to say nothing.`;
    throw new EmptyFileError(code, message);
  }
  const damaged = text.search(/[\0\ufffd]/);
  if (damaged < 0) return text;
  throw new HoldfastError(
    code,
    `${path}:${formatLineColumn(text, damaged)}: This is not UTF-8 or UTF-16 text; save it as UTF-8.`,
  );
}

/** By the byte order mark, or else by where the zero of an ASCII first character lies. */
export function encodingOf([first, second]: Buffer): string {
  if ((first === 0xff && second === 0xfe) || second === 0) return "utf-16le";
  return (first === 0xfe && second === 0xff) || first === 0 ? "utf-16be" : "utf-8";
}

/** `line:column`, both from 1. */
export function formatLineColumn(text: string, offset: number): string {
  const lines = text.slice(0, offset).split("\n");
  return `${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}`;
}
