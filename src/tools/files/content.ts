// Reads a file's bytes, and turns them into text and back.
import { constants, readFileSync } from "node:fs";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";
import { withOpenFile } from "../../os/files.js";
import { decodeText } from "../../os/text.js";
import { toolError } from "./errors.js";

const BOM = "\uFEFF";
const SNIFFED_BYTES = 8000;
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/**
 * Reads a regular file without ever waiting on a FIFO or following a link that was swapped in.
 * The calls are synchronous because a search makes them for every file, and the thread pool costs several times more.
 */
export function readRegularFileSync(hostPath: string, shown: string): Buffer {
  return withOpenFile(hostPath, constants.O_NOFOLLOW, (descriptor, stats) => {
    if (stats.isDirectory()) throw toolError(`${shown} is a directory; use ls to see what it holds.`);
    if (!stats.isFile()) throw toolError(`${shown} is not a regular file.`);
    if (stats.size > LIMITS.files.fileBytes) {
      throw toolError(
        `${shown} has ${stats.size} bytes, over the ${formatBytes(LIMITS.files.fileBytes)} limit; use a command instead.`,
      );
    }
    return readFileSync(descriptor);
  });
}

export const readRegularFile = async (hostPath: string, shown: string): Promise<Buffer> =>
  readRegularFileSync(hostPath, shown);

/** A text file, and how to save it again. */
export interface TextFile {
  /** Without its byte order mark. Bytes that are not valid are U+FFFD. */
  text: string;
  /** The encoding that its byte order mark names. A file without one is UTF-8. */
  bom: ReturnType<typeof getBOMEncoding>;
}

/** Undefined for a binary file. UTF-16 counts as binary without its byte order mark, or with an odd length. */
export function decodeTextFile(bytes: Buffer): TextFile | undefined {
  const bom = getBOMEncoding(bytes);
  const isBinary = isUtf16(bom) ? bytes.length % 2 === 1 : bytes.subarray(0, SNIFFED_BYTES).includes(0);
  return isBinary ? undefined : { text: decodeText(bytes), bom };
}

export function encodeTextFile({ text, bom }: TextFile): Buffer {
  const bytes = Buffer.from(bom && !text.startsWith(BOM) ? BOM + text : text, isUtf16(bom) ? "utf16le" : "utf8");
  return bom === "utf-16be" ? bytes.swap16() : bytes;
}

export const isUtf16 = (bom: TextFile["bom"]): boolean => bom === "utf-16le" || bom === "utf-16be";

/** Whether most lines end in CRLF. */
export function usesCrlf(text: string): boolean {
  const endings = text.slice(0, SNIFFED_BYTES * 8).match(/\r?\n/g) ?? [];
  return endings.filter((ending) => ending === "\r\n").length * 2 > endings.length;
}

/** One at a time: a list of a large file's short lines takes many times its size. */
export function* splitLines(text: string): Generator<string, void> {
  let start = 0;
  for (let end = text.indexOf("\n"); end >= 0; end = text.indexOf("\n", start)) {
    yield text.slice(start, text[end - 1] === "\r" ? end - 1 : end);
    start = end + 1;
  }
  if (start < text.length) yield text.slice(start);
}

/** The media type of an image that every provider accepts. */
export async function detectImageType(bytes: Buffer): Promise<string | undefined> {
  const { fileTypeFromBuffer } = await import("file-type");
  const type = await fileTypeFromBuffer(bytes).catch(() => undefined);
  // An animated PNG is a valid PNG.
  const mediaType = type?.mime.replace("/apng", "/png");
  return IMAGE_TYPES.find((accepted) => accepted === mediaType);
}
