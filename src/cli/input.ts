// What a command reads from its arguments, standard input and attached files.
import { isUtf8 } from "node:buffer";
import { open } from "node:fs/promises";
import { basename } from "node:path";
import type { AgentDefinition } from "../client/index.js";
import { errorMessage, HoldfastError, invalidRequest, systemErrorCode } from "../domain/errors.js";
import { isJsonObject, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import type { Attachment } from "../domain/schemas.js";
import { formatBytes } from "../domain/text.js";
import { note } from "./terminal/print.js";

const READ_ERRORS: Record<string, string> = {
  ENOENT: "it does not exist",
  EISDIR: "it is a directory",
  EACCES: "you may not read it",
};

// By content: providers refuse an image whose stated type is not its real one.
const MEDIA_SIGNATURES: [RegExp, string][] = [
  [/^\x89PNG/, "image/png"],
  [/^\xff\xd8\xff/, "image/jpeg"],
  [/^GIF8[79]a/, "image/gif"],
  [/^RIFF.{4}WEBP/s, "image/webp"],
  [/^%PDF-/, "application/pdf"],
];

/** A message given as words on the command line, or on standard input for `-`. */
export async function readMessage(words: string[], what: string): Promise<string> {
  const piped = words.length === 1 && words[0] === "-";
  const text = piped
    ? (await readStandardInput(what, LIMITS.cli.standardInputBytes)).replaceAll("\r\n", "\n").trimEnd()
    : words.join(" ");
  if (!text.trim()) throw invalidRequest(`${what} is empty; say what the agent should do.`);
  return text;
}

export async function readStandardInput(what: string, maxBytes: number): Promise<string> {
  if (process.stdin.isTTY) note(`Type ${what.toLowerCase()}, then Ctrl-D on a line of its own.`);
  const text = await decodeIfText(await readAtMost(process.stdin, maxBytes, what));
  if (text === undefined) throw invalidRequest(`${what} is not text; save it as UTF-8.`);
  return text;
}

export async function decodeIfText(bytes: Buffer): Promise<string | undefined> {
  const { decodeText } = await import("../os/text.js");
  const text = decodeText(bytes);
  // Invalid bytes decode to U+FFFD, and UTF-16 without a byte order mark to NULs.
  return text.includes("\0") || (text.includes("\ufffd") && !isUtf8(bytes)) ? undefined : text;
}

export async function readAttachments(paths: string[]): Promise<Attachment[]> {
  const attachments: Attachment[] = [];
  for (const path of paths) {
    const name = basename(path);
    if (attachments.some((earlier) => earlier.name === name)) {
      throw invalidRequest(`Two attachments are called ${name}; rename one.`);
    }
    attachments.push(toAttachment(name, await readFileBytes(path, LIMITS.cli.attachmentBytes)));
  }
  return attachments;
}

export const toAttachment = (name: string, bytes: Buffer): Attachment => ({
  name,
  media_type: detectMediaType(bytes),
  base64: bytes.toString("base64"),
});

function detectMediaType(bytes: Buffer): string {
  const start = bytes.toString("latin1", 0, 12);
  const known = MEDIA_SIGNATURES.find(([signature]) => signature.test(start));
  return known?.[1] ?? (isUtf8(bytes) && !bytes.includes(0) ? "text/plain" : "application/octet-stream");
}

export async function readFileBytes(path: string, maxBytes: number): Promise<Buffer> {
  try {
    return await readAtMost((await open(path)).createReadStream(), maxBytes, `The file ${path}`);
  } catch (error) {
    if (error instanceof HoldfastError) throw error;
    const cause = READ_ERRORS[systemErrorCode(error) ?? ""] ?? errorMessage(error);
    const { adviseOnMissingPath } = await import("../os/near-path.js");
    throw invalidRequest(`Cannot read ${path}: ${cause}; ${await adviseOnMissingPath(path)}`);
  }
}

export async function readAtMost(source: AsyncIterable<Buffer>, maxBytes: number, what: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > maxBytes)
      throw new HoldfastError(
        "too_large",
        `${what} is over the limit of ${formatBytes(maxBytes)}; give a smaller one.`,
      );
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function parseCallArguments(text: string): JsonObject {
  let args: unknown;
  try {
    args = JSON.parse(text);
  } catch (error) {
    throw new HoldfastError("invalid_arguments", `The arguments are not JSON (${errorMessage(error)}); correct them.`);
  }
  if (isJsonObject(args)) return args;
  throw new HoldfastError("invalid_arguments", 'The arguments must be a JSON object, such as {"command": "ls"}.');
}

/** Loaded on demand: the schema, YAML and the shell parser are not needed to call the API. */
export async function readAgentFile(path: string): Promise<AgentDefinition> {
  return (await import("../control/agent-file.js")).loadAgentFile(path);
}
