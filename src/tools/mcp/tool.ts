// Turns a tool that an MCP server lists into one of the pipeline's, and its results into text.
import { isDeepStrictEqual } from "node:util";
import type { CallToolResult, ContentBlock, Tool as ListedTool } from "@modelcontextprotocol/client";
import type { Media } from "../../domain/call.js";
import { HoldfastError } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { isJsonObject, type JsonObject, tryParseJson } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { Mask } from "../../domain/mask.js";
import { isImageType } from "../../domain/providers.js";
import { firstChars } from "../../domain/text.js";
import { toPlainObjectSchema } from "../../models/tool-schemas.js";
import { checkAgainstSchema } from "../jobs/schema.js";
import { type Finished, failedResult, neverRepeat, type Tool } from "../tool.js";
import type { McpServer } from "./server.js";

const MAX_NAME_CHARS = 64;
const MAX_MESSAGE_ARGUMENT_CHARS = 200;
const TEXT_TYPE = /^text\/|[/+](?:json|xml|yaml)$/;

export function toTool(listed: ListedTool, server: McpServer, mask: Mask): Tool {
  const title = `${server.name}/${listed.name}`;

  return {
    name: formatToolName(server.name, listed.name),
    description: firstChars(mask.text(listed.description || listed.title || title), LIMITS.mcp.descriptionChars),
    inputSchema: mask.json(toPlainObjectSchema(listed.inputSchema as JsonObject)),
    parse: (args) => args,
    validate: (args) => checkArguments(listed.inputSchema as JsonObject, args),
    describe(args) {
      const text = JSON.stringify(args);
      const head = firstChars(text, MAX_MESSAGE_ARGUMENT_CHARS);
      return `Call MCP tool ${title}: ${head}${head === text ? "" : "…"}`;
    },
    effect: () => ({ kind: "mcp", server: server.name, tool: listed.name }),
    async run({ args }, { signal }) {
      const reply = await server.call(listed, args, signal);
      if (reply.kind === "answered") return readResult(reply.result);
      const text =
        reply.kind === "not_run"
          ? `The MCP server "${server.name}" did not run the call: ${reply.cause}.`
          : `The call to the MCP server "${server.name}" failed: ${reply.cause}. It may have had its effect all the ` +
            "same, and it was not repeated. Check before you call it again.";
      return failedResult(text);
    },
    recover: neverRepeat,
  };
}

/** A name that every provider takes. It depends on nothing but the pair, so it means the same tool in every turn. */
export function formatToolName(server: string, tool: string): string {
  const name = `mcp__${server}__${tool}`;
  if (name.length <= MAX_NAME_CHARS && /^[\w-]+$/.test(name) && !/__|_$/.test(server)) return name;
  const suffix = `_${computeDigest([server, tool]).slice(0, 12)}`;
  return name.replace(/[^\w-]/g, "_").slice(0, MAX_NAME_CHARS - suffix.length) + suffix;
}

async function checkArguments(schema: JsonObject, args: JsonObject): Promise<void> {
  const report = await checkAgainstSchema({ schema, subject: { name: "data", value: args } });
  if ("unusable" in report)
    throw new HoldfastError("invalid_arguments", `The tool cannot be used: its schema is broken (${report.unusable}).`);
  if (report.violations.length === 0) return;
  throw new HoldfastError("invalid_arguments", `The arguments are not valid: ${report.violations.join("; ")}.`);
}

/** What the model reads of a result. */
export function readResult({ content = [], structuredContent, isError }: CallToolResult): Finished {
  const media: Media[] = [];

  function readBytes(givenType: string | undefined, base64: string): string {
    const essence = givenType?.toLowerCase().replace(/;.*/s, "").trim() || "binary";
    const mediaType = essence.replace("image/jpg", "image/jpeg");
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
  const parsed = texts.map(tryParseJson).map((value, index) => (value === undefined ? texts[index] : value));
  const isWrapper = isJsonObject(structured) && /^(?:result|content)$/.test(Object.keys(structured).join());
  return [structured, ...(isWrapper ? Object.values(structured) : [])].some((value) =>
    [...texts, ...parsed, parsed, content].some((shown) => isDeepStrictEqual(value, shown)),
  );
}
