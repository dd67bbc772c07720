import { readFile, stat } from "node:fs/promises";
import type { Media } from "../domain/call.js";
import { LIMITS } from "../domain/limits.js";
import { isImageType } from "../domain/providers.js";
import type { TurnAttachment } from "./port.js";

/** What a model is told of an attachment, with the content of an image or PDF that is small enough to send. */
export async function readAttachment(
  { name, mediaType, hostPath, toolPath }: TurnAttachment,
  { maxPdfBytes = 0 } = {},
): Promise<{ text: string; media?: Media }> {
  const { size } = await stat(hostPath);
  const text = `[The user attached ${JSON.stringify(name)} (${mediaType}, ${size} bytes). read_file finds it at ${toolPath}]`;
  const type = mediaType.toLowerCase();
  const fits = isImageType(type) ? size <= LIMITS.models.imageBytes : type === "application/pdf" && size <= maxPdfBytes;
  return size > 0 && fits ? { text, media: { mediaType: type, base64: await readFile(hostPath, "base64") } } : { text };
}
