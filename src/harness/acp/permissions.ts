// An agent is never given leave to act by itself. What it asks for becomes a call of ours, which Holdfast performs.
import type { RequestPermissionRequest, RequestPermissionResponse, ToolCallUpdate } from "@agentclientprotocol/sdk";
import { z } from "zod";
import { quoted } from "../../domain/text.js";
import { SERVER_NAME } from "../bridge/tools.js";
import type { EngineCall } from "../outside/calls.js";

const inputSchema = z
  .object({
    command: z.union([z.string(), z.array(z.string())]),
    cwd: z.string().nullable(),
    workdir: z.string().nullable(),
    url: z.string(),
  })
  .partial();

const ACTING_KINDS = ["execute", "edit", "delete", "move", "fetch"];

/** A first word with an equals sign would set a variable, and run the second. */
const lineOf = (words: string[]): string =>
  `${words[0]?.includes("=") ? "command " : ""}${words.map(quoted).join(" ")}`;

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

/** The calls of ours that do what the agent asks leave for. Empty if the request does not say exactly what that is. */
export function callsFor({ kind, rawInput, content, locations }: ToolCallUpdate, workspaceDir: string): EngineCall[] {
  const { command, cwd, workdir, url } = inputSchema.safeParse(rawInput).data ?? {};
  const paths = (locations ?? []).map(({ path }) => path);
  switch (kind) {
    case "execute": {
      if (!command?.length) return [];
      const line = typeof command === "string" ? command : lineOf(command);
      const directory = cwd ?? workdir ?? workspaceDir;
      const placed = directory === workspaceDir ? line : `cd -- ${quoted(directory)} || exit\n${line}`;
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
export function answerOf(
  { options }: RequestPermissionRequest,
  kind: "allow_once" | "reject_once",
): RequestPermissionResponse {
  const option = options.find((offered) => offered.kind === kind);
  return { outcome: option ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" } };
}
