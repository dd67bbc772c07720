// Reads the SDK's stream into a reply, and decides which of its calls can be trusted.
import type {
  LanguageModelV3FinishReason,
  LanguageModelV3StreamPart,
  SharedV3ProviderMetadata,
} from "@ai-sdk/provider";
import { AIMessage, type BaseMessage, type ToolMessage } from "@langchain/core/messages";
import { ARGUMENTS_TOO_LONG } from "../domain/call-arguments.js";
import { errorMessage } from "../domain/errors.js";
import { isJsonObject, type JsonObject, tryParseJson } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars } from "../domain/text.js";
import { ServerError } from "./errors.js";
import type { TokenCounts } from "./prices.js";
import type { ProtocolClient, RawCall, RawReply } from "./protocols/client.js";
import { METADATA_KEY, type ReplyMetadata, type ReplyPart } from "./reply-metadata.js";
import { breaksCheckpoint, findStorageObstacle } from "./storable.js";

const { argumentChars, callsPerReply } = LIMITS.executions;

const MAX_NAME_CHARS = 200;

/** Reasons that the SDK takes for an ordinary end, or does not know. */
const CUT_OFF_REASONS = /^(pause_turn|model_length|max_tokens|model_context_window_exceeded)$/;
const BROKEN_REASONS =
  /^(error|abort(ed)?|insufficient_system_resource|network_error|schema_enforcement_failed|malformed_(tool_use|model_output)|OTHER)$/;

function readStop({ unified, raw = "" }: LanguageModelV3FinishReason): RawReply["stop"] {
  if (unified === "other" && !raw) return undefined;
  if (CUT_OFF_REASONS.test(raw)) return "cut_off";
  if (BROKEN_REASONS.test(raw) || unified === "error") return "broken";
  return unified === "length" ? "cut_off" : unified === "content-filter" ? "refused" : "end";
}

/** `onText` gets the reply's text, and where `withNotes` is set its notes too. */
export async function readStream(
  stream: AsyncIterable<LanguageModelV3StreamPart>,
  reply: RawReply,
  { withNotes, onText }: { withNotes: boolean; onText(text: string): void },
): Promise<void> {
  const open = new Map<string, ReplyPart>();
  let lastShown: ReplyPart | undefined;

  function extend(type: "text" | "reasoning", id: string, text: string, metadata?: SharedV3ProviderMetadata): void {
    const part = open.get(`${type}:${id}`) ?? { type, text: "" };
    if (!open.has(`${type}:${id}`)) reply.parts.push(part);
    open.set(`${type}:${id}`, part);
    part.text += text;
    for (const [provider, fields] of Object.entries(metadata ?? {})) {
      part.options = { ...part.options, [provider]: { ...part.options?.[provider], ...fields } };
    }
    if (!text || (type === "reasoning" && !withNotes)) return;
    const isNewParagraph = lastShown && lastShown !== part && [lastShown.type, type].includes("reasoning");
    lastShown = part;
    onText(isNewParagraph ? `\n\n${text}` : text);
  }

  for await (const event of stream) {
    switch (event.type) {
      case "text-delta":
      case "reasoning-delta":
        extend(event.type === "text-delta" ? "text" : "reasoning", event.id, event.delta, event.providerMetadata);
        break;
      case "text-end":
        extend("text", event.id, "", event.providerMetadata);
        open.delete(`text:${event.id}`);
        break;
      case "reasoning-start":
      case "reasoning-end":
        extend("reasoning", event.id, "", event.providerMetadata);
        break;
      case "tool-call":
        // The first call past the limit is kept, to carry the refusal.
        if (event.providerExecuted || reply.calls.length > callsPerReply) break;
        reply.calls.push({ id: event.toolCallId, name: event.toolName, rawArgs: event.input });
        reply.parts.push({ type: "call", text: "", options: event.providerMetadata });
        break;
      case "finish": {
        const { inputTokens: input, outputTokens: output } = event.usage;
        reply.stop = readStop(event.finishReason);
        if (!/^(stop|refusal)$/.test(event.finishReason.raw ?? "stop")) reply.stopCause ||= event.finishReason.raw;
        if (!input.total) break;
        reply.tokens ??= {
          inputTokens: input.total,
          outputTokens: output.total ?? 0,
          cacheReadTokens: input.cacheRead ?? 0,
          cacheWriteTokens: input.cacheWrite ?? 0,
        };
        break;
      }
      case "error":
        throw event.error instanceof Error ? event.error : new ServerError(JSON.stringify(event.error));
    }
  }
}

export const joinReplyText = ({ parts }: RawReply): string =>
  parts.map(({ type, text }) => (type === "text" ? text : "")).join("");

const CUT_OFF =
  "The reply reached the output token limit before this call was complete. Send it again, in smaller parts if it is long.";
const STOPPED = "The provider stopped the reply, so this call may not be complete.";

const TOO_MANY_CALLS = `A reply can make ${callsPerReply} calls, so this one and any after it were dropped.`;

/** With a `reason`, there are no arguments and the call must not run. */
type CheckedArguments = { args?: JsonObject; reason?: string };

/** Only `JSON.parse` reads arguments. A lenient parser would turn `{"command":"rm -rf build` into a command. */
function readArguments(rawArgs: string): CheckedArguments {
  if (rawArgs.length > argumentChars) return { reason: ARGUMENTS_TOO_LONG };
  try {
    const parsed: unknown = JSON.parse(rawArgs.trim() || "{}") ?? {};
    // Some servers encode the arguments twice.
    const args = typeof parsed === "string" ? tryParseJson(parsed) : parsed;
    if (!isJsonObject(args)) return { reason: "The arguments are not a JSON object. Send the call again." };
    const reason = findStorageObstacle(args);
    return reason ? { reason } : { args };
  } catch (error) {
    return { reason: `The arguments are cut off or are not valid JSON (${errorMessage(error)}). Send the call again.` };
  }
}

function checkCall(call: RawCall, { stop, calls }: RawReply): CheckedArguments {
  if (stop === "refused") return { reason: STOPPED };
  if (call === calls[callsPerReply]) return { reason: TOO_MANY_CALLS };
  // Even if it parses: a server may have closed the brackets itself.
  if (stop === "cut_off" && call === calls.at(-1)) return { reason: CUT_OFF };
  return readArguments(call.rawArgs);
}

/** Local servers leave pieces of their chat template on a tool's name. */
function readName(name: string, toolNames: readonly string[]): string {
  const bare = name
    .replace(/<\|.*/s, "")
    .replace(/^functions\./, "")
    .trim();
  return toolNames.includes(bare) ? bare : firstChars(name, MAX_NAME_CHARS) || "unnamed";
}

/** The text of the last reasoning before each call. */
function listNotes(parts: ReplyPart[]): string[] {
  const notes: string[] = [];
  let note = "";
  for (const { type, text } of parts) {
    if (type === "reasoning") note = text.trim() || note;
    if (type === "call") notes.push(note);
  }
  return notes;
}

interface ReplyContext {
  /** The conversation that it answers, and the names of the tools that the model was given. */
  messages: readonly BaseMessage[];
  toolNames: readonly string[];
  client: Pick<ProtocolClient, "toReplayPart" | "writesNotes">;
  /** The protocol and model that wrote the reply. */
  modelKey: string;
  tokens: TokenCounts;
  /** Whether the request went without the reasoning of earlier replies. */
  dropsReasoning: boolean;
  promptWords?: number | undefined;
}

/** Every call comes out with a name and an id of its own, so that it can be answered whatever was wrong with it. */
export function buildMessage(reply: RawReply, context: ReplyContext): AIMessage {
  const { messages, client, tokens, dropsReasoning } = context;
  const usedIds = new Set<string>();
  const isUsed = (id: string): boolean =>
    usedIds.has(id) || messages.some((message) => (message as Partial<ToolMessage>).tool_call_id === id);
  const calls = reply.calls.map((call) => {
    let id = call.id;
    for (let serial = messages.length; !id || isUsed(id); serial++) id = `call_${serial}`;
    usedIds.add(id);
    return { id, name: readName(call.name, context.toolNames), ...checkCall(call, reply) };
  });
  const text = joinReplyText(reply);
  const malformed = calls.flatMap(({ id, reason }) => (reason ? [{ id, reason }] : []));
  const notes = client.writesNotes ? listNotes(reply.parts) : [];
  const parts = reply.parts.flatMap((part) => client.toReplayPart(part) ?? []);
  // Reasoning that nothing follows is refused.
  while (parts.at(-1)?.type === "reasoning") parts.pop();
  const replay = { from: context.modelKey, parts, options: reply.options };
  const isEmpty = calls.length === 0 && !/\S/.test(text);
  const metadata: ReplyMetadata = {
    stop: reply.stop === "end" ? (isEmpty ? "empty" : "end") : reply.stop === "refused" ? "refused" : "cut_off",
    ...(reply.stop === "refused" && reply.stopCause && { cause: reply.stopCause }),
    ...(malformed.length > 0 && { malformed }),
    ...(notes.some(Boolean) && { notes }),
    ...([replay, ...parts].some(({ options }) => options) && !breaksCheckpoint(replay) && { replay }),
    ...(dropsReasoning && { afresh: true }),
    promptWords: context.promptWords,
  };
  return new AIMessage({
    content: text,
    tool_calls: calls.map(({ id, name, args = {} }) => ({ type: "tool_call", id, name, args })),
    // As plain JSON: a checkpoint would store each undefined field as an object.
    response_metadata: { [METADATA_KEY]: JSON.parse(JSON.stringify(metadata)) },
    usage_metadata: {
      input_tokens: tokens.inputTokens,
      output_tokens: tokens.outputTokens,
      total_tokens: tokens.inputTokens + tokens.outputTokens,
    },
  });
}
