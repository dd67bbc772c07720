// What Cursor is given. It stores none of this with the agent, so a resume passes all of it again.
import type { AgentOptions, SDKCustomTool, SDKMessage } from "@cursor/sdk";
import type { Opening } from "../outside/engine.js";
import type { CursorSdk } from "./engine.js";

const DEFAULT_MODEL = "composer-2.5";

/** Our tools ride on `mcp`. `read` sees only an empty tree, and the long results that Cursor sets aside in memory. */
const OWN_TOOLS = ["mcp", "read", "updateTodos", "readTodos"];

const UNGATED =
  /shell|terminal|^task|subagent|^(edit|write|delete|applyAgentDiff|web_?(fetch|search))(_?tool_?call)?$/i;

export function optionsOf(sdk: CursorSdk, opening: Opening, apiKey: string, model: string | undefined): AgentOptions {
  return {
    apiKey,
    model: { id: model?.replace(/^cursor:/i, "").trim() || DEFAULT_MODEL },
    // Cursor's service enforces these two.
    tools: OWN_TOOLS,
    disallowedTools: ["shell", "task"],
    local: {
      // This holds on our side: with it, the SDK has no shell to run, no hooks, and no way to the disk.
      fs: sdk.emptyFs(),
      cwd: opening.emptyDir,
      settingSources: [],
      store: new sdk.JsonlLocalAgentStore(opening.stateDir),
      customTools: customToolsOf(opening),
      onConnectionStateChange: opening.exchange.touch,
    },
  };
}

function customToolsOf({ turn, exchange }: Opening): Record<string, SDKCustomTool> {
  return Object.fromEntries(
    turn.tools.map(({ name, description, inputSchema }): [string, SDKCustomTool] => [
      name,
      {
        description,
        inputSchema,
        async execute(args, { toolCallId }) {
          const { text, isError, media = [] } = await exchange.call({ tool: name, args, id: toolCallId });
          const images = media
            .filter(({ mediaType }) => mediaType.startsWith("image/"))
            .map(({ mediaType, base64 }) => ({ type: "image" as const, mimeType: mediaType, data: base64 }));
          return { isError, content: [{ type: "text", text }, ...images] };
        },
      },
    ]),
  );
}

/** What shows, in one message of a run, that Cursor has a tool that it was told to give up. */
export function ungatedIn(message: SDKMessage, ours: readonly string[]): string | undefined {
  const isUngated = (tool: string): boolean => UNGATED.test(tool) && !ours.includes(tool);
  if (message.type === "tool_call" && isUngated(message.name)) return `used a tool of its own (${message.name})`;
  const listed = message.type === "system" ? (message.tools ?? []).filter(isUngated) : [];
  return listed.length > 0 ? `reported tools of its own (${listed.join(", ")})` : undefined;
}
