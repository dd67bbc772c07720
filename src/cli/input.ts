import { open } from "node:fs/promises";
import { HoldfastError, messageOf, systemCodeOf } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { note } from "./terminal/print.js";

const MIB = 1024 * 1024;

const CAUSES: Record<string, string> = {
  ENOENT: "it does not exist",
  EISDIR: "it is a directory",
  EACCES: "you may not read it",
};

async function readAtMost(source: AsyncIterable<Buffer>, maxBytes: number, what: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > maxBytes) {
      const limit = maxBytes >= MIB ? `${Math.floor(maxBytes / MIB)} MiB` : `${maxBytes} bytes`;
      throw new HoldfastError("too_large", `${what} is over the limit of ${limit}; give a smaller one.`);
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export async function readFileBytes(path: string, maxBytes: number): Promise<Buffer> {
  try {
    return await readAtMost((await open(path)).createReadStream(), maxBytes, `The file ${path}`);
  } catch (error) {
    if (error instanceof HoldfastError) throw error;
    const cause = CAUSES[systemCodeOf(error) ?? ""] ?? messageOf(error);
    throw new HoldfastError("invalid_request", `Cannot read ${path}: ${cause}; check the path.`);
  }
}

/** UTF-8, or UTF-16 with its mark, as PowerShell writes it. */
function decode(bytes: Buffer, what: string): string {
  const mark = bytes.subarray(0, 2).toString("hex");
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[mark] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new HoldfastError("invalid_request", `${what} is not text; save it as UTF-8.`);
  }
}

export async function readStandardInput(what: string, maxBytes: number): Promise<string> {
  if (process.stdin.isTTY) note(`Type ${what.toLowerCase()}, then Ctrl-D on a line of its own.`);
  return decode(await readAtMost(process.stdin, maxBytes, what), what);
}

/** A message given as words on the command line, or on standard input for `-`. */
export async function messageFrom(words: string[], what: string): Promise<string> {
  const piped = words.length === 1 && words[0] === "-";
  const text = piped
    ? (await readStandardInput(what, LIMITS.cli.standardInputBytes)).replaceAll("\r\n", "\n").trimEnd()
    : words.join(" ");
  if (!text.trim()) throw new HoldfastError("invalid_request", `${what} is empty; say what the agent should do.`);
  return text;
}
