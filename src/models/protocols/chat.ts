// Chat Completions, which most gateways and local servers speak, each in its own way.
import { OpenAICompatibleChatLanguageModel } from "@ai-sdk/openai-compatible";
import { isJsonObject, type Json, type JsonObject, tryParseJson } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { ServerError } from "../errors.js";
import {
  asArguments,
  asCount,
  asObject,
  asObjects,
  asText,
  type ClientOptions,
  type EventNormalizer,
  type ProtocolClient,
  type RawReply,
} from "./client.js";

export function createClient({
  endpoint: { spec, baseUrl },
  effort,
  maxOutputTokens,
  quirks,
}: ClientOptions): ProtocolClient {
  const fields = {
    reasoningEffort: effort,
    // No limit is named unless the user set one: local servers refuse a limit that does not fit.
    [/^(gpt-[5-9]|o\d)/.test(spec.name) ? "max_completion_tokens" : "max_tokens"]: maxOutputTokens,
    // Claude caches only when asked to.
    ...(spec.provider === "openrouter" &&
      spec.name.startsWith("anthropic/") && { cache_control: { type: "ephemeral" } }),
  };
  return {
    createModel: (fetch) =>
      new OpenAICompatibleChatLanguageModel(spec.name, {
        provider: "chat",
        url: ({ path }) => `${baseUrl}${path}`,
        headers: () => ({}),
        fetch,
        includeUsage: !quirks.has("no_stream_options"),
      }),
    callOptions: { providerOptions: { chat: fields } },
    callIdPattern: /^.*$/s,
    hasTextOnlyResults: true,
    createNormalizer,
    toReplayPart(part) {
      // Reasoning goes back in the field that it came in, which `createNormalizer` sees to.
      if (part.type === "reasoning") return undefined;
      return { ...part, options: part.options?.chat && { google: part.options.chat } };
    },
  };
}

interface Call {
  id: string;
  function: { name: string; arguments: string };
  extra_content?: Json | undefined;
}

/**
 * Joins the pieces of calls. Where two calls share an index or have none, the SDK drops their later pieces without
 * a word, and it takes a call that is sent again at the end for a second one.
 */
function createCallList() {
  const calls: Call[] = [];
  const byIndex = new Map<Json | undefined, Call>();
  /** The calls whose latest piece ended in a brace. */
  const closed = new Set<Call>();
  let parsedChars = 0;

  /** Parsing all that has come at each piece would be quadratic. */
  function isComplete(call: Call): boolean {
    if (!closed.has(call) || parsedChars > LIMITS.models.streamBytes) return false;
    parsedChars += call.function.arguments.length;
    return isJsonObject(tryParseJson(call.function.arguments));
  }

  function add(piece: JsonObject): void {
    if (calls.length > LIMITS.executions.callsPerReply) return;
    const id = asText(piece.id);
    const given = asObject(piece.function ?? piece);
    const [name, text] = [asText(given.name), asArguments(given.arguments)];
    const index = piece.index ?? undefined;
    let call = (index === undefined && calls.findLast((other) => id && other.id === id)) || byIndex.get(index);
    if (call && name && call.function.name) {
      const opensArguments = /^\s*(\{|$)/.test(text);
      const isOtherId = id !== "" && call.id !== "" && id !== call.id && opensArguments;
      const startsAgain = text !== "" && opensArguments && isComplete(call);
      // Some servers end a call by sending all of it again.
      if (startsAgain && id && id === call.id && text === call.function.arguments) return;
      if (isOtherId || name !== call.function.name || (startsAgain && call.function.arguments !== "{}"))
        call = undefined;
    }
    if (!call) {
      call = { id: "", function: { name: "", arguments: "" } };
      calls.push(call);
    }
    byIndex.set(index, call);
    call.id ||= id;
    call.function.name ||= name;
    // Some gateways open a call with empty arguments, and then send the real ones.
    call.function.arguments = (call.function.arguments === "{}" && text.trim() ? "" : call.function.arguments) + text;
    if (text.trimEnd().endsWith("}")) closed.add(call);
    else if (text.trim()) closed.delete(call);
    call.extra_content ??= piece.extra_content;
  }
  const list = () =>
    calls.map((call, index) => ({
      ...call,
      index,
      function: { ...call.function, name: call.function.name.trim() || "unnamed" },
    }));
  return { add, list };
}

/** OpenRouter streams a block of reasoning in pieces, and wants it back whole: its signature covers all of it. */
function addDetail(details: JsonObject[], piece: JsonObject): void {
  const last = details.at(-1);
  const field = { "reasoning.text": "text", "reasoning.summary": "summary" }[asText(piece.type)];
  if (!field || !last || last.type !== piece.type || last.index !== piece.index || (last.signature && piece.text)) {
    details.push({ ...piece });
    return;
  }
  const joined = asText(last[field]) + asText(piece[field]);
  for (const [name, value] of Object.entries(piece)) last[name] ||= value;
  last[field] = joined;
}

/** The SDK knows only OpenAI's place and names for these, and reports nothing for a reply that breaks. */
function readUsage(usage: JsonObject): RawReply["tokens"] {
  const details = asObject(usage.prompt_tokens_details);
  const inputTokens = asCount(usage.prompt_tokens);
  if (inputTokens === 0 && asCount(usage.completion_tokens) === 0) return undefined;
  return {
    inputTokens,
    // xAI and Gemini count reasoning only in the total.
    outputTokens: Math.max(asCount(usage.completion_tokens), asCount(usage.total_tokens) - inputTokens),
    cacheReadTokens: asCount(details.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens),
    cacheWriteTokens: asCount(details.cache_write_tokens),
  };
}

/** The SDK drops `reasoning_details`, and sends other reasoning back as `reasoning_content` whatever it came in. */
function createNormalizer(reply: RawReply): EventNormalizer {
  const calls = createCallList();
  const reasoning = { reasoning_content: "", reasoning: "" };
  const details: JsonObject[] = [];
  let finishReason = "";
  return {
    event(event) {
      const [choice] = asObjects(event.choices);
      reply.tokens = readUsage(asObject(event.usage ?? choice?.usage ?? asObject(event.x_groq).usage)) ?? reply.tokens;
      if (!choice) return [];
      if (choice.error) throw new ServerError(JSON.stringify(choice));
      const delta = asObject(choice.delta ?? choice.message);
      finishReason = asText(choice.finish_reason) || finishReason;
      for (const piece of asObjects(delta.tool_calls ?? delta.function_call)) calls.add(piece);
      for (const piece of asObjects(delta.reasoning_details)) addDetail(details, piece);
      reasoning.reasoning_content += asText(delta.reasoning_content);
      reasoning.reasoning += asText(delta.reasoning);
      const { content, refusal } = delta;
      return content || refusal || choice.message ? [{ choices: [{ delta: { content, refusal } }] }] : [];
    },
    end(isWhole) {
      const [field, text] = Object.entries(reasoning).find(([, text]) => text) ?? [];
      if (details.length > 0) reply.options = { openaiCompatible: { reasoning_details: details } };
      else if (field) reply.options = { openaiCompatible: { [field]: text } };
      const finish_reason = finishReason || (isWhole ? "stop" : "");
      return finish_reason ? [{ choices: [{ delta: { tool_calls: calls.list() }, finish_reason }] }] : [];
    },
  };
}
