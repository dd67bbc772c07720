// Turns the result of an MCP call into what the model reads.
import { isDeepStrictEqual } from "node:util";
import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";
import type { Media } from "../../domain/call.js";
import { isJsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { isImageType } from "../../models/acceptable.js";
import type { Finished } from "../tool.js";

const TEXT_TYPE = /^text\/|[/+](?:json|xml|yaml)$/;

export function readResult({ content = [], structuredContent, isError }: CallToolResult): Finished {
  const media: Media[] = [];

  function readBytes(givenType: string | undefined, base64: string): string {
    const mediaType =
      givenType
        ?.toLowerCase()
        .replace(/\s*;.*/s, "")
        .replace("image/jpg", "image/jpeg") || "binary";
    if (TEXT_TYPE.test(mediaType)) return Buffer.from(base64, "base64").toString();
    const bytes = Buffer.byteLength(base64, "base64");
    const leftOut = (reason: string): string => `[${mediaType} content of ${bytes} bytes left out: ${reason}]`;
    if (!isImageType(mediaType)) return leftOut("only text and images can be shown");
    if (bytes === 0 || bytes > LIMITS.models.imageBytes)
      return leftOut(`an image must have 1 to ${LIMITS.models.imageBytes} bytes`);
    if (media.length === LIMITS.mcp.images) return leftOut(`a result can show ${LIMITS.mcp.images} images`);
    media.push({ mediaType, base64 });
    return `[image ${media.length}]`;
  }

  function readBlock(block: ContentBlock): string {
    switch (block.type) {
      case "text":
        return block.text;
      case "resource_link":
        return `[resource ${block.name}: ${block.uri}]${block.description ? ` ${block.description}` : ""}`;
      case "resource": {
        const { resource } = block;
        const body = "text" in resource ? resource.text : readBytes(resource.mimeType, resource.blob);
        return `[resource ${resource.uri}]\n${body}`;
      }
      default:
        return readBytes(block.mimeType, block.data);
    }
  }

  const texts = content.map(readBlock);
  if (structuredContent !== undefined && !repeatsContent(structuredContent, content)) {
    texts.push(JSON.stringify(structuredContent));
  }
  return {
    kind: "finished",
    text: texts.filter(Boolean).join("\n") || `(The tool ${isError ? "failed, and " : ""}returned nothing.)`,
    ...(isError && { failed: true }),
    ...(media.length > 0 && { media }),
  };
}

/** The protocol asks servers to send their data as text too. Some wrap it under `result` or `content`. */
function repeatsContent(structured: unknown, content: ContentBlock[]): boolean {
  if (content.length === 0) return false;
  const texts = content.flatMap((block) => (block.type === "text" ? block.text : []));
  const parsed = texts.map(parseOrKeep);
  const isWrapper = isJsonObject(structured) && /^(?:result|content)$/.test(Object.keys(structured).join());
  return [structured, ...(isWrapper ? Object.values(structured) : [])].some((value) =>
    [...texts, ...parsed, parsed, content].some((shown) => isDeepStrictEqual(value, shown)),
  );
}

function parseOrKeep(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
