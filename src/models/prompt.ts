import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import type { Media } from "../domain/call.js";
import type { JsonObject } from "../domain/json.js";
import { isImageType, plainObjectSchemaOf } from "./acceptable.js";
import { type Marks, marksOf, type NativeItem } from "./marks.js";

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
  | { role: "assistant"; text: string; calls: PromptCall[]; native?: NativeItem[] };

export interface PromptTool {
  name: string;
  description?: string | undefined;
  parameters: JsonObject;
}

/** A request in no provider's form, with nothing in it that a provider would refuse. */
export interface Prompt {
  system: string;
  messages: PromptMessage[];
  tools: PromptTool[];
}

export const dataUrlOf = ({ mediaType, base64 }: Media): string => `data:${mediaType};base64,${base64}`;
export const isImage = ({ mediaType }: Media): boolean => mediaType.startsWith("image/");

interface Reading {
  said: PromptMessage | undefined;
  /** The same, with its reasoning, for the model that wrote it. */
  reasoned: PromptMessage | undefined;
  marks: Marks;
}

/** Each step sends the whole conversation again, and a stored message never changes. */
const readings = new WeakMap<BaseMessage, Reading>();

function readingOf(message: BaseMessage): Reading {
  const known = readings.get(message);
  if (known) return known;
  const [said, marks] = [promptMessageOf(message), marksOf(message)];
  const reading = { said, marks, reasoned: said && marks.native ? { ...said, native: marks.native.items } : said };
  readings.set(message, reading);
  return reading;
}

/** `reader` names the protocol and model: reasoning is signed, and any other would refuse it. */
export function promptOf(messages: readonly BaseMessage[], tools: readonly PromptTool[], reader?: string): Prompt {
  const firstSpoken = messages.findIndex(({ type }) => type !== "system");
  const systemCount = firstSpoken < 0 ? messages.length : firstSpoken;
  const spoken = messages.slice(systemCount).map(readingOf);
  const reasoningFrom = spoken.findLastIndex(({ marks }) => marks.afresh);
  return {
    system: joinTexts(messages.slice(0, systemCount).map((message) => saidIn(message).text)),
    messages: spoken
      .map(({ said, reasoned, marks }, at) => (at >= reasoningFrom && marks.native?.from === reader ? reasoned : said))
      .filter((said) => said !== undefined),
    tools: tools.map((tool) => ({ ...tool, parameters: plainObjectSchemaOf(tool.parameters) })),
  };
}

function promptMessageOf(message: BaseMessage): PromptMessage | undefined {
  const { text, media } = saidIn(message);
  if (ToolMessage.isInstance(message)) {
    const isError = message.status === "error";
    return { role: "tool", callId: message.tool_call_id, isError, text: text || "(no text)", media };
  }
  if (!AIMessage.isInstance(message)) return text || media.length > 0 ? { role: "user", text, media } : undefined;
  const calls = (message.tool_calls ?? []).map(({ id = "", name, args }) => ({
    id,
    // A model can invent a name that its own provider refuses to read back.
    name: name.replace(/[^\w-]/g, "_").slice(0, 64),
    args,
  }));
  return text || calls.length > 0 ? { role: "assistant", text, calls } : undefined;
}

function saidIn(message: BaseMessage): Said {
  if (typeof message.content === "string") return { text: joinTexts([message.content]), media: [] };
  const texts: string[] = [];
  const media: Media[] = [];
  for (const block of message.contentBlocks) {
    if (block.type === "text") texts.push(block.text);
    else if ("data" in block && typeof block.data === "string") {
      const mediaType = String(block.mimeType);
      if (isImageType(mediaType) || mediaType === "application/pdf") media.push({ mediaType, base64: block.data });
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
