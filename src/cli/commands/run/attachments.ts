import { isUtf8 } from "node:buffer";
import { basename } from "node:path";
import type { Attachment } from "../../../domain/attachment.js";
import { HoldfastError } from "../../../domain/errors.js";
import { LIMITS } from "../../../domain/limits.js";
import { readFileBytes } from "../../input.js";

// By content: providers refuse an image whose stated type is not its real one.
const SIGNATURES: [RegExp, string][] = [
  [/^\x89PNG/, "image/png"],
  [/^\xff\xd8\xff/, "image/jpeg"],
  [/^GIF8[79]a/, "image/gif"],
  [/^RIFF.{4}WEBP/s, "image/webp"],
  [/^%PDF-/, "application/pdf"],
];

function mediaTypeOf(bytes: Buffer): string {
  const start = bytes.toString("latin1", 0, 12);
  const known = SIGNATURES.find(([signature]) => signature.test(start));
  return known?.[1] ?? (isUtf8(bytes) && !bytes.includes(0) ? "text/plain" : "application/octet-stream");
}

export async function readAttachments(paths: string[]): Promise<Attachment[]> {
  const attachments: Attachment[] = [];
  for (const path of paths) {
    const name = basename(path);
    if (attachments.some((earlier) => earlier.name === name)) {
      throw new HoldfastError("invalid_request", `Two attachments are called ${name}; rename one.`);
    }
    const bytes = await readFileBytes(path, LIMITS.cli.attachmentBytes);
    attachments.push({ name, media_type: mediaTypeOf(bytes), base64: bytes.toString("base64") });
  }
  return attachments;
}
