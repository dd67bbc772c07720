// The stored conversation only grows. To fit a model's window it gains marks, which change what the model is shown.
import { type BaseMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";

const SUMMARY = "summary:";
const STAND_IN = "stand-in:";

export const isSummary = ({ id = "" }: BaseMessage): boolean => id.startsWith(SUMMARY);
const isStandIn = ({ id = "" }: BaseMessage): boolean => id.startsWith(STAND_IN);
export const isMark = (message: BaseMessage): boolean => isSummary(message) || isStandIn(message);

/** Is shown in place of the first `count` stored messages. */
export const summaryMark = (count: number, text: string): BaseMessage =>
  new HumanMessage({ id: `${SUMMARY}${count}`, content: text });

/** Is shown in place of the content of one request or result. */
export const standInMark = (original: BaseMessage, text: string): BaseMessage =>
  new HumanMessage({ id: `${STAND_IN}${original.id}`, content: text });

/** The conversation as the model is shown it. */
export function viewOf(stored: readonly BaseMessage[]): BaseMessage[] {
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
