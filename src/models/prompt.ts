// Turns the stored conversation into the SDK's prompt, with nothing in it that a provider would refuse.
import { createHash } from "node:crypto";
import type {
  LanguageModelV3FilePart,
  LanguageModelV3Message,
  LanguageModelV3ToolCallPart,
  LanguageModelV3ToolResultOutput,
  SharedV3ProviderOptions,
} from "@ai-sdk/provider";
import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { isImageType } from "../domain/providers.js";
import type { Quirk } from "./errors.js";
import type { ProtocolClient } from "./protocols/client.js";
import { type ReplyMetadata, readReplyMetadata } from "./reply-metadata.js";

export type Prompt = LanguageModelV3Message[];

interface PromptTarget {
  client: ProtocolClient;
  /** The protocol and model. Reasoning is signed, and any other would refuse it. */
  modelKey: string;
  quirks: ReadonlySet<Quirk>;
}

interface ConvertedMessage {
  plain: LanguageModelV3Message | undefined;
  /** The same with its reasoning, if this model wrote it. */
  reasoned?: LanguageModelV3Message | undefined;
  afresh?: boolean | undefined;
  /** A result's images, where the protocol takes only text in a result. */
  files?: LanguageModelV3FilePart[];
}

const textPart = (text: string) => ({ type: "text", text }) as const;

/** Each step sends the whole conversation again, and a stored message never changes, so each is converted once. */
export function createPromptBuilder(target: PromptTarget) {
  const known = new WeakMap<BaseMessage, ConvertedMessage>();
  return (messages: readonly BaseMessage[], { withReasoning = true, cached = true } = {}): Prompt => {
    let lastReply: BaseMessage | undefined;
    const converted = messages.map((message) => {
      if (message.type === "ai") lastReply = message;
      const result = known.get(message) ?? convert(message, lastReply, target);
      known.set(message, result);
      return result;
    });
    const keepsReasoning = withReasoning && !target.quirks.has("no_reasoning");
    const reasoningFrom = keepsReasoning ? converted.findLastIndex(({ afresh }) => afresh) : converted.length;
    const prompt: Prompt = [];
    const files: LanguageModelV3FilePart[] = [];
    for (const [at, { plain, reasoned, files: attached = [] }] of converted.entries()) {
      const message = (at >= reasoningFrom && reasoned) || plain;
      if (message) prompt.push(message);
      files.push(...attached);
      if (files.length > 0 && converted[at + 1]?.plain?.role !== "tool") {
        prompt.push({
          role: "user",
          content: [textPart("The files from the tool results above:"), ...files.splice(0)],
        });
      }
    }
    if (target.client.cacheControl && cached) addCacheBreakpoints(prompt, target.client.cacheControl);
    return target.quirks.has("alternating_roles") ? alternateRoles(prompt) : prompt;
  };
}

/** The last one writes the cache. The one before reads what the previous step wrote, however many blocks lie between. */
function addCacheBreakpoints(prompt: Prompt, providerOptions: SharedV3ProviderOptions): void {
  const previousStep = prompt.findLastIndex(({ role }) => role === "assistant") - 1;
  for (const at of [prompt.findLastIndex(({ role }) => role === "system"), previousStep, prompt.length - 1]) {
    const message = prompt[at];
    if (message && message.role !== "assistant") prompt[at] = { ...message, providerOptions };
  }
}

/** For servers that want the model to speak after each result and between any two messages of the user. */
function alternateRoles(prompt: Prompt): Prompt {
  const turns: Prompt = [];
  for (const message of prompt) {
    const last = turns.at(-1);
    if (message.role === "user" && last?.role === "user") {
      turns[turns.length - 1] = { role: "user", content: [...last.content, textPart("\n\n"), ...message.content] };
      continue;
    }
    if (message.role === "user" && last?.role === "tool") turns.push({ role: "assistant", content: [textPart("OK.")] });
    turns.push(message);
  }
  return turns;
}

/** The session may have begun with a provider whose ids this one refuses. */
function fitCallId(id: string, { client, quirks }: PromptTarget): string {
  const pattern = quirks.has("short_call_ids") ? /^[a-z0-9]{9}$/i : (client.callIdPattern ?? /^[\w-]{1,64}$/);
  return pattern.test(id) ? id : createHash("sha256").update(id).digest("base64").replace(/\W/g, "").slice(0, 9);
}

/** A model can invent a name that its own provider refuses to read back. */
const fitToolName = (name: string): string => name.replace(/[^\w-]/g, "_").slice(0, 64);

function convert(message: BaseMessage, lastReply: BaseMessage | undefined, target: PromptTarget): ConvertedMessage {
  const { text, files } = readContent(message);
  if (message.type === "system") return { plain: text ? { role: "system", content: text } : undefined };
  if (AIMessage.isInstance(message)) return convertReply(message, text, target);
  if (!ToolMessage.isInstance(message)) {
    const content = [...(text ? [textPart(text)] : []), ...files];
    return { plain: content.length > 0 ? { role: "user", content } : undefined };
  }
  const call = AIMessage.isInstance(lastReply) && lastReply.tool_calls?.find(({ id }) => id === message.tool_call_id);
  const value = text || "(no text)";
  const inline = target.client.hasTextOnlyResults ? [] : files;
  const media = inline.map(({ mediaType, data, filename }) =>
    isImageType(mediaType)
      ? ({ type: "image-data", mediaType, data: `${data}` } as const)
      : ({ type: "file-data", mediaType, data: `${data}`, filename } as const),
  );
  const output: LanguageModelV3ToolResultOutput =
    media.length > 0
      ? { type: "content", value: [textPart(value), ...media] }
      : { type: message.status === "error" ? "error-text" : "text", value };
  const toolCallId = fitCallId(message.tool_call_id, target);
  const result = {
    type: "tool-result",
    toolCallId,
    toolName: fitToolName(call ? call.name : "unnamed"),
    output,
  } as const;
  return { plain: { role: "tool", content: [result] }, files: inline === files ? [] : files };
}

function convertReply(message: AIMessage, text: string, target: PromptTarget): ConvertedMessage {
  const { replay, afresh } = readReplyMetadata(message);
  const calls = (message.tool_calls ?? []).map(
    ({ id = "", name, args }): LanguageModelV3ToolCallPart => ({
      type: "tool-call",
      toolCallId: fitCallId(id, target),
      toolName: fitToolName(name),
      input: args,
    }),
  );
  if (!text && calls.length === 0) return { plain: undefined, afresh };
  return {
    plain: { role: "assistant", content: [...(text ? [textPart(text)] : []), ...calls] },
    reasoned: replay?.from === target.modelKey ? replayReply(replay, calls) : undefined,
    afresh,
  };
}

function replayReply(
  { parts, options }: NonNullable<ReplyMetadata["replay"]>,
  calls: LanguageModelV3ToolCallPart[],
): LanguageModelV3Message {
  const rest = [...calls];
  const content: Extract<LanguageModelV3Message, { role: "assistant" }>["content"] = [];
  for (const { type, text, options: providerOptions } of parts) {
    if (type === "call") content.push(...rest.splice(0, 1).map((call) => ({ ...call, providerOptions })));
    else if (type === "reasoning") content.push({ type, text, providerOptions });
    else if (/\S/.test(text)) content.push({ type, text: joinTexts([text]), providerOptions });
  }
  return { role: "assistant", content: [...content, ...rest], providerOptions: options };
}

function readContent(message: BaseMessage): { text: string; files: LanguageModelV3FilePart[] } {
  if (typeof message.content === "string") return { text: joinTexts([message.content]), files: [] };
  const texts: string[] = [];
  const files: LanguageModelV3FilePart[] = [];
  for (const block of message.contentBlocks) {
    if (block.type === "text") texts.push(block.text);
    else if ("data" in block && typeof block.data === "string") {
      const file = { type: "file", mediaType: String(block.mimeType), data: block.data } as const;
      if (isImageType(file.mediaType)) files.push(file);
      // Bedrock refuses two documents of one name.
      else if (file.mediaType === "application/pdf")
        files.push({ ...file, filename: `${nameFile(message, files)}.pdf` });
      else texts.push(`(A file of type ${file.mediaType}, which the model cannot read.)`);
    }
  }
  return { text: joinTexts(texts), files };
}

const nameFile = ({ id = "" }: BaseMessage, { length }: unknown[]): string =>
  `document-${createHash("sha256").update(`${id}/${length}`).digest("hex").slice(0, 6)}`;

/** Providers refuse blank text, and half of a surrogate pair. */
const joinTexts = (texts: string[]): string =>
  texts
    .filter((text) => /\S/.test(text))
    .join("\n\n")
    .replace(/\p{Surrogate}/gu, "\uFFFD");
