// Holdfast's side of the protocol: what it makes of an agent's updates and requests.
import { type ClientApp, client, type SessionUpdate, type ToolCallUpdate } from "@agentclientprotocol/sdk";
import { shorten } from "../../domain/text.js";
import { gateUnverified, type Opening } from "../outside/engine.js";
import type { Choice } from "./choice.js";
import { answerOf, callsFor, isBridgeCall } from "./permissions.js";

const WRITING_KINDS = ["execute", "edit", "delete", "move"];

/** Until `isPrompting`, updates are a loaded conversation being replayed. */
export function clientOf(
  { turn, exchange }: Opening,
  { name, profile }: Choice,
  isPrompting: () => boolean,
): ClientApp {
  const ourTools = turn.tools.map((tool) => tool.name);
  const toolCalls = new Map<string, ToolCallUpdate & { ours: boolean }>();
  const delegations = new Set<string>();
  const notice = (text: string): void => turn.emit({ type: "notice", text });
  const titleOf = ({ title, kind }: ToolCallUpdate): string => shorten(title ?? kind ?? "a tool", 200);

  /** An update carries only what has changed. */
  function merged(update: ToolCallUpdate): ToolCallUpdate & { ours: boolean } {
    const known = toolCalls.get(update.toolCallId);
    const call = { ...known, ...Object.fromEntries(Object.entries(update).filter(([, value]) => value != null)) };
    const whole = { ...call, toolCallId: update.toolCallId, ours: known?.ours ?? isBridgeCall(update, ourTools) };
    toolCalls.set(update.toolCallId, whole);
    return whole;
  }

  function watchToolCall(update: ToolCallUpdate): void {
    const call = merged(update);
    const isOver = call.status === "completed" || call.status === "failed";
    if (isOver) toolCalls.delete(call.toolCallId);
    // Agents report a sub-agent's whole run as one call of this kind.
    if (isOver) delegations.delete(call.toolCallId);
    else if (call.kind === "think") delegations.add(call.toolCallId);
    exchange.setDelegating(delegations.size > 0);

    if (call.ours || call.status !== "completed" || !WRITING_KINDS.includes(call.kind ?? "")) return;
    if (profile) exchange.fail(gateUnverified(name, `used a tool of its own (${titleOf(call)})`));
    else notice(`${name} did this without asking, so it was not gated: ${titleOf(call)}`);
  }

  function watch(update: SessionUpdate): void {
    if (update.sessionUpdate === "agent_message_chunk") {
      if (update.content.type === "text" && delegations.size === 0) exchange.say(update.content.text);
    } else if (update.sessionUpdate === "tool_call" || update.sessionUpdate === "tool_call_update") {
      if (update.sessionUpdate === "tool_call") exchange.endMessage();
      watchToolCall(update);
    } else if (update.sessionUpdate === "plan") {
      turn.emit({ type: "todos.updated", todos: update.entries.map(({ content, status }) => ({ content, status })) });
    }
  }

  return client({ name: "holdfast" })
    .onNotification("session/update", ({ params }) => {
      exchange.touch();
      if (isPrompting()) watch(params.update);
    })
    .onRequest("session/request_permission", async ({ params }) => {
      const call = merged(params.toolCall);
      if (isBridgeCall(call, ourTools)) return answerOf(params, "allow_once");
      if (profile) {
        if (WRITING_KINDS.includes(call.kind ?? "")) {
          exchange.fail(gateUnverified(name, `asked to use a tool of its own (${titleOf(call)})`));
        }
        return answerOf(params, "reject_once");
      }
      const calls = isPrompting() ? callsFor(call, turn.workspaceDir) : [];
      if (calls.length === 0)
        notice(`${name} asked for something that cannot be shown exactly, and was refused: ${titleOf(call)}`);
      // An answer to this request has no room for a result, so that comes in the next prompt.
      await Promise.all(calls.map((ours) => exchange.call({ ...ours, isHeard: () => false })));
      return answerOf(params, "reject_once");
    });
}
