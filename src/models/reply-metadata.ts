// What Holdfast notes on a stored reply. Checkpoints hold it: add to the shape, and change nothing in it.
import type { SharedV3ProviderOptions } from "@ai-sdk/provider";
import type { BaseMessage } from "@langchain/core/messages";
import { z } from "zod";
import { isJsonObject } from "../domain/json.js";

const optionsSchema = z.custom<SharedV3ProviderOptions>(isJsonObject).optional();

/** A `call` stands for the message's next call, which is stored once, repaired, in the message itself. */
const partSchema = z.object({ type: z.enum(["text", "reasoning", "call"]), text: z.string(), options: optionsSchema });

const nativeSchema = z.object({ from: z.string(), items: z.array(z.looseObject({ type: z.string() })) });

const metadataSchema = z.object({
  stop: z.enum(["end", "cut_off", "refused", "empty"]).default("end"),
  /** Why the provider stopped the reply, where it says. */
  cause: z.string().optional(),
  /** Why a call's arguments cannot be trusted, by the call's id. Its `args` are empty, and it must not run. */
  malformed: z.array(z.object({ id: z.string(), reason: z.string() })).optional(),
  /** The note that the model wrote before each call, by position. */
  notes: z.array(z.string()).optional(),
  /** The reply part by part, kept when it holds reasoning that the same protocol and model want back. */
  replay: z.object({ from: z.string(), parts: z.array(partSchema), options: optionsSchema }).optional(),
  /** The same as version 0.1 stored it, in the provider's own form. */
  native: nativeSchema.optional(),
  /** The words in the prompt that this answers, where a server might cut the next one without saying so. */
  promptWords: z.number().optional(),
  /** The provider refused the reasoning before this reply. The reply's own is bound to a conversation without it. */
  afresh: z.boolean().optional(),
});

export type ReplyMetadata = z.infer<typeof metadataSchema>;
export type ReplyPart = z.infer<typeof partSchema>;

/** The key in a message's `response_metadata`. */
export const METADATA_KEY = "holdfast";

export function readReplyMetadata(message: BaseMessage): ReplyMetadata {
  const { response_metadata: metadata } = message;
  const stored = metadataSchema.parse(METADATA_KEY in metadata ? metadata[METADATA_KEY] : {});
  return stored.native ? { ...stored, replay: convertNative(stored.native, message.text) } : stored;
}

function convertNative({ from, items }: z.infer<typeof nativeSchema>, text: string): ReplyMetadata["replay"] {
  const part = (type: ReplyPart["type"], text: unknown, options?: object) =>
    partSchema.parse({ type, text: text ?? "", options });
  const source = from.replace(/^openai-/, "").replace(/^anthropic:/, "messages:");
  const [first] = items;
  if (first?.type === "reasoning_content") {
    const extras: unknown[] = Array.isArray(first.extras) ? first.extras : [];
    const calls = extras.map((extra_content) =>
      part("call", "", extra_content ? { openaiCompatible: { extra_content } } : undefined),
    );
    const options = first.text ? { openaiCompatible: { reasoning_content: `${first.text}` } } : undefined;
    return { from: source, parts: [part("text", text), ...calls], options };
  }
  const parts = items.map((item) => {
    if (item.type === "thinking") return part("reasoning", item.thinking, { anthropic: { signature: item.signature } });
    if (item.type === "redacted_thinking") return part("reasoning", "", { anthropic: { redactedData: item.data } });
    if (item.type === "reasoning") {
      return part("reasoning", "", { openai: { itemId: item.id, reasoningEncryptedContent: item.encrypted_content } });
    }
    if (item.type === "message") return part("text", item.content, { openai: { phase: item.phase } });
    return part(item.type === "call" ? "call" : "text", item.text);
  });
  return { from: source, parts };
}

/** Only after `end` has the model said all that it meant to. */
export const readStopReason = (message: BaseMessage): ReplyMetadata["stop"] => readReplyMetadata(message).stop;
