// OpenAI's Responses.
import { OpenAIResponsesLanguageModel } from "@ai-sdk/openai/internal";
import type { JsonObject } from "../../domain/json.js";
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
} from "./client.js";

const WITHOUT_REASONING = /^(openai\/)?(ft:)?(gpt-[34]|chatgpt)|-chat\b/;

export function createClient({
  endpoint: { spec, baseUrl },
  effort,
  maxOutputTokens,
  quirks,
}: ClientOptions): ProtocolClient {
  const reasons = !WITHOUT_REASONING.test(spec.name) && !quirks.has("no_reasoning");
  return {
    createModel: (fetch) =>
      new OpenAIResponsesLanguageModel(spec.name, {
        provider: "openai",
        url: ({ path }) => `${baseUrl}${path}`,
        headers: () => ({}),
        fetch,
        explicitMessageItemType: true,
      }),
    callOptions: {
      maxOutputTokens,
      providerOptions: {
        // The checkpoint is the one copy of the conversation, so reasoning comes back to us, encrypted. The SDK
        // would ask for it only under the names that it knows, and a deployment or a gateway's alias has any name.
        openai: { store: false, forceReasoning: reasons, reasoningEffort: effort, systemMessageMode: "system" },
      },
    },
    callIdPattern: /^.{0,64}$/s,
    createNormalizer,
    toReplayPart(part) {
      const { phase, reasoningEncryptedContent } = part.options?.openai ?? {};
      if (part.type === "reasoning") return reasoningEncryptedContent ? part : undefined;
      // An item's id would name something that the provider has not stored.
      return { ...part, options: phase ? { openai: { phase } } : undefined };
    },
  };
}

/**
 * The SDK follows an item by its id, which GitHub Copilot changes at each event, and misses what a server sends
 * only at the end. So each item is passed on once, when it is whole, and only text is passed on as it comes.
 */
function createNormalizer(): EventNormalizer {
  const done = new Set<number | string>();
  const streamed = new Map<number, string>();
  const begunCalls = new Set<number>();
  let isFinished = false;
  const textDelta = (type: string, index: number, delta: string) => ({ type, item_id: `${index}`, delta });

  /** `streamedText` is the text that has been passed on for the item, if that is known. */
  function emitItem(item: JsonObject, index: number, streamedText: string | undefined): object[] {
    const identity = (item.type === "function_call" && asText(item.call_id)) || index;
    if (done.has(index) && done.has(identity)) return [];
    done.add(index).add(identity);
    const framed = (fields: object, ...between: object[]): object[] => [
      { type: "response.output_item.added", output_index: index, item: { type: item.type, ...fields } },
      ...between,
      { type: "response.output_item.done", output_index: index, item: { type: item.type, ...fields } },
    ];
    if (item.type === "reasoning") {
      return framed({ id: asText(item.id) || `${index}`, encrypted_content: item.encrypted_content });
    }
    if (item.type === "function_call") {
      const call = { call_id: asText(item.call_id), name: asText(item.name), arguments: asArguments(item.arguments) };
      return framed({ ...call, id: `${index}`, status: "completed" });
    }
    if (item.type !== "message") return [];
    const content = asObjects(item.content);
    const text = content.map((part) => asText(part.refusal ?? part.text)).join("");
    const type = content.some(({ refusal }) => refusal) ? "response.refusal.delta" : "response.output_text.delta";
    const missed =
      streamedText !== undefined && text.startsWith(streamedText)
        ? [textDelta(type, index, text.slice(streamedText.length))]
        : [];
    const phase = item.phase === "commentary" || item.phase === "final_answer" ? item.phase : undefined;
    return framed({ id: `${index}`, phase }, ...missed);
  }

  function finish({ output, status, incomplete_details, usage }: JsonObject): object[] {
    isFinished = true;
    // Some servers number the final list differently from their events, so it is read only where there were none.
    const items = asObjects(output).flatMap((item, index) =>
      done.size === 0 || (item.type === "function_call" && item.call_id && !done.has(asText(item.call_id)))
        ? [[item, index] as const]
        : [],
    );
    const reason = asObject(incomplete_details).reason ?? (status === "incomplete" ? "max_output_tokens" : undefined);
    const counts = usage ? { input_tokens: 0, output_tokens: 0, ...asObject(usage) } : undefined;
    return [
      ...items.flatMap(([item, index]) => emitItem(item, index, streamed.size > 0 ? streamed.get(index) : "")),
      { type: "response.completed", response: { incomplete_details: reason ? { reason } : undefined, usage: counts } },
    ];
  }

  return {
    event(event) {
      const index = asCount(event.output_index);
      const response = asObject(event.response);
      switch (event.type) {
        case "response.output_text.delta":
        case "response.refusal.delta":
          streamed.set(index, (streamed.get(index) ?? "") + asText(event.delta));
          return [textDelta(event.type, index, asText(event.delta))];
        case "response.output_item.added":
          if (asObject(event.item).type === "function_call") begunCalls.add(index);
          return [];
        case "response.output_item.done":
          return emitItem(
            asObject(event.item),
            event.output_index === undefined ? done.size : index,
            streamed.get(index) ?? "",
          );
        case "response.completed":
          return finish(response);
        case "response.incomplete":
          return finish({ ...response, status: "incomplete" });
        case "response.failed":
          throw new ServerError(JSON.stringify(response.error ?? ""));
        default:
          return event.object === "response" ? finish(event) : [];
      }
    },
    // Gateways may end with `[DONE]` alone. A call that was begun and not finished still makes the reply a broken one.
    end: (isWhole) => (isWhole && !isFinished && [...begunCalls].every((index) => done.has(index)) ? finish({}) : []),
  };
}
