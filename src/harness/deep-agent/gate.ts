import { AsyncResource } from "node:async_hooks";
import type { BaseMessage, ToolMessage } from "@langchain/core/messages";
import { interrupt, isGraphInterrupt } from "@langchain/langgraph";
import type { EngineTool } from "../port.js";
import { type Call, callsOf, isReply, resultMessage, type Speaker } from "./conversation.js";
import type { Run } from "./run.js";

/** One of the engine's own tools, bound to a call. It throws an interrupt where a sub-agent is held. */
export type OwnTool = (callId: string) => Promise<{ text: string; isError: boolean }>;

/** The call with this provider's id in the reply that is being answered. */
export function findCall(stored: readonly BaseMessage[], providerId: string | undefined): Call {
  const reply = stored.findLast(isReply);
  const call = reply && callsOf(reply).find((each) => each.providerId === providerId);
  if (!call) throw new Error(`The last reply has no call ${providerId}.`);
  return call;
}

/** Puts a call to the turn. This is the only way in which any agent's call gets a result. */
export async function passGate(run: Run, speaker: Speaker, call: Call, ownTool?: OwnTool): Promise<ToolMessage> {
  const { parentCallId } = speaker;
  // The reply must outlive any crash before its call starts, or the call could come back under another key.
  await run.checkpoints.flush();

  let fault: { error: unknown } | undefined;
  // Bound, because LangGraph finds the graph that a sub-agent belongs to in the async context.
  const engineTool: EngineTool | undefined =
    ownTool &&
    AsyncResource.bind((callId: string) =>
      ownTool(callId).catch((error: unknown) => {
        // A sub-agent that failed is not done: its call stays open, so that a later turn can go on with it.
        if (!isGraphInterrupt(error)) fault = { error };
        return "suspended" as const;
      }),
    );
  const answer = await run.turn.call({ ...call.request, ...(parentCallId && { parentCallId }) }, engineTool);
  if (fault) throw fault.error;
  // The journal holds the decision, so this interrupt is never given a value: the node just runs again.
  return answer.kind === "result" ? resultMessage(call, answer.result) : interrupt<string, never>(call.request.key);
}
