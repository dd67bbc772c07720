// How a conversation is stored. Message ids are positions, and call keys are made from them: both must never change.
import { AIMessage, type BaseMessage, type ContentBlock, HumanMessage, ToolMessage } from "@langchain/core/messages";
import type { CallRequest, Media } from "../../domain/call.js";
import { readReplyMetadata } from "../../models/reply-metadata.js";
import type { Note } from "../port.js";

/** LangChain ends the run at a call whose name starts with `extract-`, so such a name is stored behind this. */
const ESCAPE = "holdfast-unknown-";

/** The main agent of an execution, or the sub-agent of one `task` call. */
export interface AgentScope {
  /** The execution's id, or the key of the delegating call. */
  scope: string;
  parentCallId?: string;
}

export const isReply = (message: BaseMessage | undefined): message is AIMessage => AIMessage.isInstance(message);

/** `<scope>/<n>` for the agent's nth reply. Its calls have the keys `<scope>/<n>.<position>`. */
export function nextReplyId(messages: readonly BaseMessage[], { scope }: AgentScope): string {
  const lastId = messages.findLast(isReply)?.id ?? "";
  return `${scope}/${lastId.startsWith(`${scope}/`) ? Number(lastId.slice(scope.length + 1)) + 1 : 0}`;
}

/** The model's reply as it is stored. */
export function storedReply(reply: AIMessage, id: string): AIMessage {
  const { content, additional_kwargs, response_metadata, usage_metadata, tool_calls = [] } = reply;
  const calls = tool_calls.map((call) =>
    call.name.startsWith("extract-") ? { ...call, name: `${ESCAPE}${call.name}` } : call,
  );
  return new AIMessage({ id, content, additional_kwargs, response_metadata, usage_metadata, tool_calls: calls });
}

export interface ReplyCall {
  /** The provider's id, which pairs a result with its call and means nothing beyond one reply. */
  providerId: string;
  request: CallRequest;
}

export function listToolCalls(reply: AIMessage): ReplyCall[] {
  const marks = readReplyMetadata(reply);
  // Read once: the getter converts the whole reply, each of its calls included.
  const text = reply.text.trim();
  return (reply.tool_calls ?? []).map(({ id: providerId = "", name, args }, position) => {
    const malformed = marks.malformed?.find(({ id }) => id === providerId)?.reason;
    const rationale = [marks.notes?.[position], text].filter(Boolean).join("\n\n");
    const tool = name.startsWith(`${ESCAPE}extract-`) ? name.slice(ESCAPE.length) : name;
    const key = `${reply.id}.${position}`;
    return {
      providerId,
      request: { key, reply: reply.id, tool, args, ...(malformed && { malformed }), ...(rationale && { rationale }) },
    };
  });
}

export function mediaBlock({ mediaType, base64 }: Media, filename = "document.pdf"): ContentBlock {
  return mediaType.startsWith("image/")
    ? { type: "image", mimeType: mediaType, data: base64 }
    : { type: "file", mimeType: mediaType, data: base64, metadata: { filename } };
}

export function resultMessage(
  call: ReplyCall,
  result: { text: string; isError: boolean; media?: Media[] },
): ToolMessage {
  const text = result.text || "(no output)";
  return new ToolMessage({
    id: call.request.key,
    tool_call_id: call.providerId,
    status: result.isError ? "error" : "success",
    content: result.media?.length ? [{ type: "text", text }, ...result.media.map((each) => mediaBlock(each))] : text,
  });
}

export const noteMessage = ({ id, text }: Note): HumanMessage => new HumanMessage({ id: `note:${id}`, content: text });

export function hasNote(messages: readonly BaseMessage[], note: Note): boolean {
  return messages.findLastIndex(({ id }) => id === `note:${note.id}`) >= 0;
}

const callPosition = ({ id = "" }: BaseMessage): number => Number(id.slice(id.lastIndexOf(".") + 1));

/**
 * The reducer of the messages channel. It only appends, but keeps results in the order of their calls: the saver
 * replays parallel writes in another order than they were made in, which would spoil the provider's prompt cache.
 */
export function appendMessages(messages: BaseMessage[], writes: BaseMessage[][]): BaseMessage[] {
  const all = [...messages];
  const isLaterResult = (other: BaseMessage | undefined, message: BaseMessage): boolean =>
    ToolMessage.isInstance(message) && ToolMessage.isInstance(other) && callPosition(other) > callPosition(message);
  for (const message of writes.flat()) {
    let at = all.length;
    while (isLaterResult(all[at - 1], message)) at--;
    all.splice(at, 0, message);
  }
  return all;
}

/** The calls of the last reply that have no result. */
export function danglingCalls(messages: readonly BaseMessage[]): ReplyCall[] {
  const at = messages.findLastIndex(isReply);
  const reply = messages[at];
  const answered = new Set(messages.slice(at + 1).map(({ id }) => id));
  return isReply(reply) ? listToolCalls(reply).filter(({ request }) => !answered.has(request.key)) : [];
}

/** Follows a reply that the token limit cut off. */
export function continueMessage(replyId: string): HumanMessage {
  const content = "Your reply reached the output limit and was cut off. Continue from exactly where it stopped.";
  return new HumanMessage({ id: `continue:${replyId}`, content });
}

/** The replies at the end of the conversation that were cut off and then asked to continue, oldest first. */
export function cutOffReplies(stored: readonly BaseMessage[]): AIMessage[] {
  const messages = stored.filter((message) => !isMark(message));
  const replies: AIMessage[] = [];
  for (let at = messages.length - 1; messages[at]?.id?.startsWith("continue:"); at -= 2) {
    const reply = messages[at - 1];
    if (isReply(reply)) replies.unshift(reply);
  }
  return replies;
}

/** Follows a reply that was neither an answer nor a call. */
export const retryMessage = (replyId: string, content: string): HumanMessage =>
  new HumanMessage({ id: `retry:${replyId}`, content });

/** How many replies in a row have been asked for again. */
export function countRetries(stored: readonly BaseMessage[]): number {
  const asked = stored.filter((message) => !isMark(message) && !isReply(message));
  return asked.length - 1 - asked.findLastIndex(({ id }) => !id?.startsWith("retry:"));
}

/** The answer that the conversation ends with, or undefined where it does not end with one. */
export function findFinalAnswer(messages: readonly BaseMessage[]): string | undefined {
  const last = messages.at(-1);
  if (!isReply(last) || last.tool_calls?.length) return undefined;
  return [...cutOffReplies(messages.slice(0, -1)), last].map(({ text }) => text).join("");
}

// The stored conversation only grows. To fit a model's window it gains marks, which change what the model is shown.
const SUMMARY = "summary:";
const STAND_IN = "stand-in:";

export const isSummary = ({ id = "" }: BaseMessage): boolean => id.startsWith(SUMMARY);
const isStandIn = ({ id = "" }: BaseMessage): boolean => id.startsWith(STAND_IN);
const isMark = (message: BaseMessage): boolean => isSummary(message) || isStandIn(message);

/** Is shown in place of the first `count` stored messages. */
export const summaryMark = (count: number, text: string): BaseMessage =>
  new HumanMessage({ id: `${SUMMARY}${count}`, content: text });

/** Is shown in place of the content of one request or result. */
export const standInMark = (original: BaseMessage, text: string): BaseMessage =>
  new HumanMessage({ id: `${STAND_IN}${original.id}`, content: text });

/** The conversation as the model is shown it. */
export function toModelView(stored: readonly BaseMessage[]): BaseMessage[] {
  const summary = stored.findLast(isSummary);
  const kept = summary ? [summary, ...stored.slice(Number(summary.id?.slice(SUMMARY.length)))] : stored;
  const standIns = new Map(kept.filter(isStandIn).map(({ id, text }) => [id?.slice(STAND_IN.length), text]));
  return kept
    .filter((message, at) => !isMark(message) || (at === 0 && message === summary))
    .map((message) => {
      const { id } = message;
      const content = standIns.get(id);
      if (content === undefined) return message;
      return ToolMessage.isInstance(message)
        ? new ToolMessage({ id, content, tool_call_id: message.tool_call_id, status: message.status })
        : new HumanMessage({ id, content });
    });
}
