import { readFile, stat } from "node:fs/promises";
import { AIMessage, type BaseMessage, type ContentBlock, HumanMessage } from "@langchain/core/messages";
import { LIMITS } from "../../domain/limits.js";
import { isImageType } from "../../models/acceptable.js";
import type { Turn, TurnAttachment } from "../port.js";
import { answerOf, danglingCalls, mediaBlock, resultMessage } from "./conversation.js";

/** What both providers take in a message. */
const maxInlineBytesOf = (mediaType: string): number =>
  isImageType(mediaType)
    ? LIMITS.models.imageBytes
    : mediaType === "application/pdf"
      ? LIMITS.builtInEngine.pdfBytes
      : 0;

const STOPPED = "[The request above was stopped before it was finished. Take it up again only if you are asked to.]";
const NO_RESULT = "The work was stopped, and no result of this call is on record. Check before you rely on it.";

/** The messages that begin an execution: whatever makes the conversation so far whole, then the user's. */
export async function openingMessages(turn: Turn, stored: readonly BaseMessage[]): Promise<BaseMessage[]> {
  const before = stored.length === 0 ? await earlierExchanges(turn) : await closingMessages(turn, stored);
  return [...before, await userMessage(turn)];
}

/** Where no conversation is stored, the session's requests and answers stand in for it. */
async function earlierExchanges(turn: Turn): Promise<BaseMessage[]> {
  return (await turn.history()).flatMap(({ message, result }, index) =>
    result === null
      ? []
      : [
          new HumanMessage({ id: `request:${index}`, content: message }),
          new AIMessage({ id: `answer:${index}`, content: result }),
        ],
  );
}

async function closingMessages(turn: Turn, stored: readonly BaseMessage[]): Promise<BaseMessage[]> {
  if (answerOf(stored) !== undefined) return [];
  const results = await Promise.all(
    danglingCalls(stored).map(async (call) =>
      resultMessage(call, (await turn.recall(call.request)) ?? { text: NO_RESULT, isError: true }),
    ),
  );
  return [...results, new HumanMessage({ id: `stopped:${turn.executionId}`, content: STOPPED })];
}

async function userMessage({ executionId: id, message, attachments }: Turn): Promise<HumanMessage> {
  if (attachments.length === 0) return new HumanMessage({ id, content: message });
  const attached = await Promise.all(attachments.map(attachmentBlocks));
  return new HumanMessage({ id, content: [{ type: "text", text: message }, ...attached.flat()] });
}

async function attachmentBlocks({ name, mediaType, hostPath, toolPath }: TurnAttachment): Promise<ContentBlock[]> {
  const { size } = await stat(hostPath);
  const text = `[The user attached ${JSON.stringify(name)} (${mediaType}, ${size} bytes). read_file finds it at ${toolPath}]`;
  const type = mediaType.toLowerCase();
  if (size === 0 || size > maxInlineBytesOf(type)) return [{ type: "text", text }];
  return [{ type: "text", text }, mediaBlock({ mediaType: type, base64: await readFile(hostPath, "base64") }, name)];
}
