// Holdfast's side of the protocol: what it makes of an agent's updates and requests.
import {
  type ClientApp,
  client,
  type RequestPermissionRequest,
  type RequestPermissionResponse,
  type SessionUpdate,
  type ToolCallUpdate,
} from "@agentclientprotocol/sdk";
import { z } from "zod";
import { shellQuote, shorten } from "../../domain/text.js";
import { SERVER_NAME } from "../bridge/mcp-tools.js";
import type { EngineCall } from "../external/calls.js";
import type { EngineContext } from "../external/engine.js";
import { gateUnverified } from "../external/errors.js";
import type { AgentCommand } from "./launch.js";

const WRITING_KINDS = ["execute", "edit", "delete", "move"];
const ACTING_KINDS = [...WRITING_KINDS, "fetch"];

/** Until `isPrompting`, updates are a loaded conversation being replayed. */
export function createAcpClient(
  { turn, exchange }: EngineContext,
  { name, profile }: AgentCommand,
  isPrompting: () => boolean,
): ClientApp {
  const ourTools = turn.tools.map((tool) => tool.name);
  const toolCalls = new Map<string, ToolCallUpdate & { ours: boolean }>();
  const delegations = new Set<string>();
  const notice = (text: string): void => turn.emit({ type: "notice", text });
  const formatTitle = ({ title, kind }: ToolCallUpdate): string => shorten(title ?? kind ?? "a tool", 200);

  /** An update carries only what has changed. */
  function mergeUpdate(update: ToolCallUpdate): ToolCallUpdate & { ours: boolean } {
    const known = toolCalls.get(update.toolCallId);
    const call = { ...known, ...Object.fromEntries(Object.entries(update).filter(([, value]) => value != null)) };
    const whole = { ...call, toolCallId: update.toolCallId, ours: known?.ours ?? isBridgeCall(update, ourTools) };
    toolCalls.set(update.toolCallId, whole);
    return whole;
  }

  function handleToolCall(update: ToolCallUpdate): void {
    const call = mergeUpdate(update);
    const isOver = call.status === "completed" || call.status === "failed";
    if (isOver) toolCalls.delete(call.toolCallId);
    // Agents report a sub-agent's whole run as one call of this kind.
    if (isOver) delegations.delete(call.toolCallId);
    else if (call.kind === "think") delegations.add(call.toolCallId);
    exchange.setDelegating(delegations.size > 0);

    if (call.ours || call.status !== "completed" || !WRITING_KINDS.includes(call.kind ?? "")) return;
    if (profile) exchange.fail(gateUnverified(name, `used a tool of its own (${formatTitle(call)})`));
    else notice(`${name} did this without asking, so it was not gated: ${formatTitle(call)}`);
  }

  function handleUpdate(update: SessionUpdate): void {
    if (update.sessionUpdate === "agent_message_chunk") {
      if (update.content.type === "text" && delegations.size === 0) exchange.addText(update.content.text);
    } else if (update.sessionUpdate === "tool_call" || update.sessionUpdate === "tool_call_update") {
      if (update.sessionUpdate === "tool_call") exchange.endMessage();
      handleToolCall(update);
    } else if (update.sessionUpdate === "plan") {
      turn.emit({ type: "todos.updated", todos: update.entries.map(({ content, status }) => ({ content, status })) });
    }
  }

  return client({ name: "holdfast" })
    .onNotification("session/update", ({ params }) => {
      exchange.touch();
      if (isPrompting()) handleUpdate(params.update);
    })
    .onRequest("session/request_permission", async ({ params }) => {
      const call = mergeUpdate(params.toolCall);
      if (isBridgeCall(call, ourTools)) return toPermissionResponse(params, "allow_once");
      if (profile) {
        if (WRITING_KINDS.includes(call.kind ?? "")) {
          exchange.fail(gateUnverified(name, `asked to use a tool of its own (${formatTitle(call)})`));
        }
        return toPermissionResponse(params, "reject_once");
      }
      const calls = isPrompting() ? toEngineCalls(call, turn.workspaceDir) : [];
      if (calls.length === 0)
        notice(`${name} asked for something that cannot be shown exactly, and was refused: ${formatTitle(call)}`);
      // An answer to this request has no room for a result, so that comes in the next prompt.
      await Promise.all(calls.map((ours) => exchange.call({ ...ours, isListening: () => false })));
      return toPermissionResponse(params, "reject_once");
    });
}

const inputSchema = z
  .object({
    command: z.union([z.string(), z.array(z.string())]),
    cwd: z.string().nullable(),
    workdir: z.string().nullable(),
    url: z.string(),
  })
  .partial();

/** A first word with an equals sign would set a variable, and run the second. */
const toCommandLine = (words: string[]): string =>
  `${words[0]?.includes("=") ? "command " : ""}${words.map(shellQuote).join(" ")}`;

/** Whether this is a call to the bridge, in the spellings that agents use. Such a call is gated where it arrives. */
export function isBridgeCall({ name, title, kind }: ToolCallUpdate, tools: readonly string[]): boolean {
  // A title may be the model's own words, such as a command line.
  if (!name && ACTING_KINDS.includes(kind ?? "")) return false;
  return tools.some((tool) =>
    [
      `${SERVER_NAME}_${tool}`,
      `mcp__${SERVER_NAME}__${tool}`,
      `${SERVER_NAME}/${tool}`,
      `${tool} (${SERVER_NAME} MCP Server)`,
    ].includes(name ?? title ?? ""),
  );
}

/**
 * An agent is never permitted to act by itself: what it asks for becomes calls that Holdfast performs. There are none
 * if the request does not say exactly what it would do.
 */
export function toEngineCalls(
  { kind, rawInput, content, locations }: ToolCallUpdate,
  workspaceDir: string,
): EngineCall[] {
  const { command, cwd, workdir, url } = inputSchema.safeParse(rawInput).data ?? {};
  const paths = (locations ?? []).map(({ path }) => path);
  switch (kind) {
    case "execute": {
      if (!command?.length) return [];
      const line = typeof command === "string" ? command : toCommandLine(command);
      const directory = cwd ?? workdir ?? workspaceDir;
      const placed = directory === workspaceDir ? line : `cd -- ${shellQuote(directory)} || exit\n${line}`;
      return [{ tool: "execute", args: { command: placed } }];
    }
    case "edit":
      return (content ?? []).flatMap((change): EngineCall[] => {
        if (change.type !== "diff") return [];
        const { path: file_path, oldText, newText } = change;
        return oldText
          ? [{ tool: "edit_file", args: { file_path, old_string: oldText, new_string: newText } }]
          : [{ tool: "write_file", args: { file_path, content: newText } }];
      });
    case "read":
      return paths.map((file_path) => ({ tool: "read_file", args: { file_path } }));
    case "delete":
      return paths.map((file_path) => ({ tool: "delete", args: { file_path } }));
    case "fetch":
      return url ? [{ tool: "web_fetch", args: { url } }] : [];
    default:
      return [];
  }
}

/** Never "always": the agent would stop asking. */
function toPermissionResponse(
  { options }: RequestPermissionRequest,
  kind: "allow_once" | "reject_once",
): RequestPermissionResponse {
  const option = options.find((offered) => offered.kind === kind);
  return { outcome: option ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" } };
}
