import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import type { Media } from "../domain/call.js";
import { isJsonObject, type JsonObject } from "../domain/json.js";
import { marksOf, type NativeItem } from "./marks.js";

export interface PromptCall {
  id: string;
  name: string;
  args: JsonObject;
}

export interface Said {
  text: string;
  media: Media[];
}

export type PromptMessage =
  | ({ role: "user" } & Said)
  | ({ role: "tool"; callId: string; isError: boolean } & Said)
  | { role: "assistant"; text: string; calls: PromptCall[]; native: NativeItem[] | undefined };

export interface PromptTool {
  name: string;
  description: string | undefined;
  parameters: JsonObject;
}

/** A request in no provider's form, with nothing in it that a provider would refuse. */
export interface Prompt {
  system: string;
  messages: PromptMessage[];
  tools: PromptTool[];
}

const MEDIA_TYPES = new Set(["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]);

export const dataUrlOf = ({ mediaType, base64 }: Media): string => `data:${mediaType};base64,${base64}`;
export const isImage = ({ mediaType }: Media): boolean => mediaType.startsWith("image/");

/** `reader` names the protocol and model: reasoning is signed, and any other would refuse it. */
export function promptOf(messages: readonly BaseMessage[], tools: readonly PromptTool[], reader: string): Prompt {
  const firstSpoken = messages.findIndex(({ type }) => type !== "system");
  const systemCount = firstSpoken < 0 ? messages.length : firstSpoken;
  return {
    system: joinTexts(messages.slice(0, systemCount).map((message) => saidIn(message).text)),
    messages: messages.slice(systemCount).flatMap((message) => promptMessageOf(message, reader)),
    tools: tools.map((tool) => ({ ...tool, parameters: plainObjectSchemaOf(tool.parameters) })),
  };
}

function promptMessageOf(message: BaseMessage, reader: string): PromptMessage[] {
  const { text, media } = saidIn(message);
  if (ToolMessage.isInstance(message)) {
    const isError = message.status === "error";
    return [{ role: "tool", callId: message.tool_call_id, isError, text: text || "(no text)", media }];
  }
  if (!AIMessage.isInstance(message)) return text || media.length > 0 ? [{ role: "user", text, media }] : [];
  const calls = (message.tool_calls ?? []).map(({ id = "", name, args }) => ({
    id,
    // A model can invent a name that its own provider refuses to read back.
    name: name.replace(/[^\w-]/g, "_").slice(0, 64),
    args,
  }));
  const { native } = marksOf(message);
  if (!text && calls.length === 0) return [];
  return [{ role: "assistant", text, calls, native: native?.from === reader ? native.items : undefined }];
}

function saidIn(message: BaseMessage): Said {
  if (typeof message.content === "string") return { text: joinTexts([message.content]), media: [] };
  const texts: string[] = [];
  const media: Media[] = [];
  for (const block of message.contentBlocks) {
    if (block.type === "text") texts.push(block.text);
    else if ("data" in block && typeof block.data === "string") {
      const mediaType = String(block.mimeType);
      if (MEDIA_TYPES.has(mediaType)) media.push({ mediaType, base64: block.data });
      else texts.push(`(A file of type ${mediaType}, which the model cannot read.)`);
    }
  }
  return { text: joinTexts(texts), media };
}

/** Providers refuse blank text, and half of a surrogate pair. */
const joinTexts = (texts: string[]): string =>
  texts
    .filter((text) => /\S/.test(text))
    .join("\n\n")
    .replace(/\p{Surrogate}/gu, "\uFFFD");

/** Providers refuse alternatives at the top of a schema. The pipeline still validates against the whole of it. */
function plainObjectSchemaOf({ anyOf, oneOf, allOf, ...schema }: JsonObject): JsonObject {
  const branches = [anyOf, oneOf, allOf, schema].flat().filter(isJsonObject);
  const properties = branches.flatMap(({ properties }) => (isJsonObject(properties) ? Object.entries(properties) : []));
  return { ...schema, type: "object", properties: Object.fromEntries(properties) };
}
