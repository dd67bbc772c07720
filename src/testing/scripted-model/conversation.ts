import { type Conversation, Refusal } from "./dialect.js";
import type { ModelRequest, SeenMessage } from "./script.js";

/** Every provider wants each call answered exactly once, before anyone speaks again. */
export function checkConversation({ messages, tools }: Conversation): void {
  refuseRepeats(tools, "Tool names");
  const unanswered = new Set<string>();
  const refuseUnanswered = (): void => {
    if (unanswered.size > 0) throw new Refusal(`These tool calls have no result: ${[...unanswered].join(", ")}.`);
  };
  for (const message of messages) {
    if (message.role === "tool") {
      if (unanswered.delete(message.callId)) continue;
      throw new Refusal(`The result for ${message.callId} answers no open call of the message before it.`);
    }
    refuseUnanswered();
    if (message.role !== "assistant") continue;
    const ids = message.calls.map(({ id }) => id);
    refuseRepeats(ids, "Tool call ids");
    for (const id of ids) unanswered.add(id);
  }
  refuseUnanswered();
}

export function refuseRepeats(values: readonly string[], what: string): void {
  const seen = new Set<string>();
  for (const value of values) {
    if (seen.has(value)) throw new Refusal(`${what} must be unique, and ${value} is repeated.`);
    seen.add(value);
  }
}

export const callIdsOf = (messages: readonly SeenMessage[]): string[] =>
  messages.flatMap((message) => (message.role === "assistant" ? message.calls.map(({ id }) => id) : []));

/** How far a conversation has got. */
export function progressOf(messages: readonly SeenMessage[]): Pick<ModelRequest, "step" | "task" | "results"> {
  const replies = messages.filter((message) => message.role === "assistant");
  const latest = replies.at(-1);
  const answers = latest ? messages.slice(messages.indexOf(latest)).filter((message) => message.role === "tool") : [];
  return {
    step: replies.length,
    task: messages.find(({ role }) => role === "user")?.text ?? "",
    results: (latest?.calls ?? []).flatMap(({ id, name, args }) =>
      answers
        .filter(({ callId }) => callId === id)
        .map(({ callId, text, isError }) => ({ callId, name, args, text, isError })),
    ),
  };
}
