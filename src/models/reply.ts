import { AIMessage } from "@langchain/core/messages";
import { messageOf } from "../domain/errors.js";
import { isJsonObject, type JsonObject } from "../domain/json.js";
import { MARKS_KEY, type Marks } from "./marks.js";
import type { TokenCounts } from "./prices.js";
import type { Prompt } from "./prompt.js";
import type { RawCall, RawReply } from "./protocols/protocol.js";

const CUT_OFF =
  "The reply reached the output token limit before this call was complete. Send it again, in smaller parts if it is long.";
const STOPPED = "The provider stopped the reply, so this call may not be complete.";

const UNSTORABLE = 'The arguments cannot hold a key "__proto__", or a key "lc" that is 1 or 2. Find another way.';

/** LangGraph reads such values back from a checkpoint as objects of its own, or fails to read the checkpoint. */
const isUnstorable = (value: unknown): boolean =>
  typeof value === "object" &&
  Object.entries(value ?? {}).some(
    ([key, inner]) => key === "__proto__" || (key === "lc" && (inner === 1 || inner === 2)) || isUnstorable(inner),
  );

/** Only `JSON.parse` reads arguments. A lenient parser would turn `{"command":"rm -rf build` into a command. */
function readArguments(rawArgs: string): { args: JsonObject } | { reason: string } {
  try {
    const args: unknown = JSON.parse(rawArgs.trim() || "{}");
    if (!isJsonObject(args)) return { reason: "The arguments are not a JSON object. Send the call again." };
    return isUnstorable(args) ? { reason: UNSTORABLE } : { args };
  } catch (error) {
    return { reason: `The arguments are cut off or are not valid JSON (${messageOf(error)}). Send the call again.` };
  }
}

function judge(call: RawCall, { stop, calls }: RawReply): { args: JsonObject } | { reason: string } {
  if (stop === "refused") return { reason: STOPPED };
  // Even if it parses: a server may have closed the brackets itself.
  if (stop === "cut_off" && call === calls.at(-1)) return { reason: CUT_OFF };
  return readArguments(call.rawArgs);
}

interface ReplyContext {
  prompt: Prompt;
  /** The protocol and model that wrote the reply. */
  writer: string;
  tokens: TokenCounts;
  afresh: boolean;
}

/** Every call comes out with a name and an id of its own, so that it can be answered whatever was wrong with it. */
export function messageOfReply(reply: RawReply, { prompt, writer, tokens, afresh }: ReplyContext): AIMessage {
  const usedIds = new Set<string>();
  const isUsed = (id: string): boolean =>
    usedIds.has(id) || prompt.messages.some((said) => said.role === "tool" && said.callId === id);
  const calls = reply.calls.map((call) => {
    let id = call.id;
    for (let serial = prompt.messages.length; !id || isUsed(id); serial++) id = `call_${serial}`;
    usedIds.add(id);
    return { id, name: call.name || "unnamed", ...judge(call, reply) };
  });
  const malformed = calls.flatMap((call) => ("reason" in call ? [{ id: call.id, reason: call.reason }] : []));
  const isEmpty = calls.length === 0 && !/\S/.test(reply.text);
  const marks: Marks = {
    stop: reply.stop === "end" ? (isEmpty ? "empty" : "end") : reply.stop === "refused" ? "refused" : "cut_off",
    ...(malformed.length > 0 && { malformed }),
    ...(reply.native && { native: { from: writer, items: reply.native } }),
    ...(afresh && { afresh }),
  };
  return new AIMessage({
    content: reply.text,
    tool_calls: calls.map((call) => ({
      type: "tool_call",
      id: call.id,
      name: call.name,
      args: "args" in call ? call.args : {},
    })),
    response_metadata: { [MARKS_KEY]: marks },
    usage_metadata: {
      input_tokens: tokens.inputTokens,
      output_tokens: tokens.outputTokens,
      total_tokens: tokens.inputTokens + tokens.outputTokens,
    },
  });
}

const CHARS_PER_TOKEN = 4;

/** Where a server reports no usage, a guess keeps a cost limit working. */
export function tokensOf({ tokens, text, calls }: RawReply, { system, messages, tools }: Prompt): TokenCounts {
  if (tokens) return tokens;
  const guess = (value: unknown): number => Math.ceil(JSON.stringify(value).length / CHARS_PER_TOKEN);
  const said = messages.map((message) => [message.text, message.role === "assistant" ? message.calls : []]);
  return {
    inputTokens: guess([system, tools, said]),
    outputTokens: guess([text, calls]),
    cacheReadTokens: 0,
    cacheWriteTokens: 0,
  };
}
