import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";
import { fault } from "./faults.js";

const BOM = "\uFEFF";
const SNIFFED_BYTES = 8000;

/**
 * Reads a regular file without ever waiting on a FIFO or following a link that was swapped in.
 * The calls are synchronous because a search makes them for every file, and the thread pool costs several times more.
 */
export function readWholeSync(hostPath: string, shown: string): Buffer {
  const descriptor = openSync(hostPath, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    const stats = fstatSync(descriptor);
    if (stats.isDirectory()) throw fault(`${shown} is a directory; use ls to see what it holds.`);
    if (!stats.isFile()) throw fault(`${shown} is not a regular file.`);
    if (stats.size > LIMITS.files.fileBytes) {
      throw fault(
        `${shown} has ${stats.size} bytes, over the ${formatBytes(LIMITS.files.fileBytes)} limit; use a command instead.`,
      );
    }
    return readFileSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

export const readWhole = async (hostPath: string, shown: string): Promise<Buffer> => readWholeSync(hostPath, shown);

/** How a text file is saved. */
interface TextForm {
  encoding: "utf8" | "utf16le" | "utf16be";
  bom: boolean;
  /** Whether most lines end in CRLF. */
  crlf: boolean;
}

/** The text without its BOM, or undefined for a binary file. Bytes that are not valid come out as U+FFFD. */
export function decodeText(bytes: Buffer): { text: string; form: TextForm } | undefined {
  const mark = bytes.length % 2 === 0 ? bytes.toString("hex", 0, 2) : "";
  const encoding = mark === "fffe" ? "utf16le" : mark === "feff" ? "utf16be" : "utf8";
  if (encoding === "utf8" && bytes.subarray(0, SNIFFED_BYTES).includes(0)) return undefined;
  const whole = encoding === "utf16be" ? Buffer.from(bytes).swap16().toString("utf16le") : bytes.toString(encoding);
  const bom = whole.startsWith(BOM);
  const endings = (whole.includes("\r\n") && whole.slice(0, SNIFFED_BYTES * 8).match(/\r?\n/g)) || [];
  const crlf = endings.filter((ending) => ending === "\r\n").length * 2 > endings.length;
  return { text: bom ? whole.slice(1) : whole, form: { encoding, bom, crlf } };
}

export function encodeText(text: string, { encoding, bom }: TextForm): Buffer {
  const whole = bom && !text.startsWith(BOM) ? BOM + text : text;
  return encoding === "utf16be" ? Buffer.from(whole, "utf16le").swap16() : Buffer.from(whole, encoding);
}

export const withCrlf = (text: string): string => text.replace(/\r?\n/g, "\r\n");

export function linesOf(text: string): string[] {
  const lines = text.split(/\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  return lines;
}

/** The type of an image that every provider accepts, by its first bytes. */
export function imageTypeOf(bytes: Buffer): string | undefined {
  const start = bytes.toString("latin1", 0, 12);
  if (start.startsWith("\x89PNG\r\n\x1a\n")) return "image/png";
  if (start.startsWith("\xff\xd8\xff")) return "image/jpeg";
  if (/^GIF8[79]a/.test(start) && bytes.includes(0)) return "image/gif";
  if (start.startsWith("RIFF") && start.endsWith("WEBP")) return "image/webp";
  return undefined;
}
