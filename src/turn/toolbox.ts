import { commandsDirectory } from "../config/home.js";
import { HoldfastError } from "../domain/errors.js";
import type { JsonObject } from "../domain/json.js";
import { argsToRun, type CallRecord } from "../domain/records.js";
import type { Exhibit } from "../domain/schemas.js";
import type { Policy } from "../policy/policy.js";
import { acceptConfiguration, refuseNewConfiguration } from "../shell/sandbox/configuration-watch.js";
import type { Shell } from "../shell/shell.js";
import type { FencedWrite } from "../store/locked-execution.js";
import type { Store } from "../store/store.js";
import { createBuiltInTools } from "../tools/built-in.js";
import { connectMcpTools } from "../tools/mcp/connect.js";
import type { KeptServers } from "../tools/mcp/kept-servers.js";
import type { Tool, ToolScope } from "../tools/tool.js";

/** The tools of one turn. */
export interface Toolbox {
  tools(): readonly Tool[];
  /** What the approver of this call must read. It can still be asked after `close`. */
  findExhibits(call: CallRecord): Exhibit[] | undefined;
  /** What the person should know, such as a server that did not start. */
  warnings: string[];
  close(): Promise<void>;
}

interface ToolboxParts {
  shell: Shell;
  keptServers: KeptServers;
  policy: Policy;
  outputSchema: JsonObject | null;
  signal: AbortSignal;
  store: Store;
  write: FencedWrite;
}

export async function openToolbox(
  scope: ToolScope,
  { shell, keptServers, policy, outputSchema, signal, store, write }: ToolboxParts,
): Promise<Toolbox> {
  for (const [name, server] of Object.entries(scope.agent.mcp_servers ?? {})) {
    const refusal = policy.findServerRefusal(server);
    if (refusal) throw new HoldfastError("denied_by_policy", `The MCP server ${name} may not be started. ${refusal}`);
  }
  const commandsDir = commandsDirectory(scope.home, scope.sessionId);
  /** A sandboxed command's background process can make protected configuration at any time. */
  async function checkConfiguration(): Promise<void> {
    if (!scope.agent.sandbox || signal.aborted) return;
    const remarks = await refuseNewConfiguration(commandsDir);
    if (remarks.length > 0) await write((locked) => locked.emit({ type: "notice", text: remarks.join(" ") }));
  }
  const keepingApproved = (tool: Tool): Tool => ({
    ...tool,
    async run(call, context) {
      if (call.clearedBy !== "person") return tool.run(call, context);
      await checkConfiguration();
      return tool.run(call, context).finally(() => acceptConfiguration(commandsDir));
    },
  });
  const builtIn = (await createBuiltInTools({ ...scope, shell, outputSchema })).map((tool) =>
    tool.traits?.changesFiles === "named" ? keepingApproved(tool) : tool,
  );
  const extensions =
    scope.agent.extensions && scope.agent.mode !== "plan"
      ? await (await import("../extensions/index.js")).openExtensionTools(scope, { store, write, policy })
      : undefined;
  const mcp = await connectMcpTools(scope, { store, policy, keptServers, signal });
  const tools = (): Tool[] => [...builtIn, ...mcp.tools(), ...(extensions?.tools() ?? [])];
  return {
    tools,
    findExhibits: (call) => findExhibits(tools(), call),
    warnings: [...mcp.warnings, ...(extensions?.warnings ?? [])],
    close: async () => void (await Promise.all([mcp.close(), extensions?.close(), checkConfiguration()])),
  };
}

function findExhibits(tools: readonly Tool[], call: CallRecord): Exhibit[] | undefined {
  const tool = tools.find(({ name }) => name === call.tool);
  try {
    return tool?.exhibits?.(tool.parse(argsToRun(call)));
  } catch (error) {
    // Arguments that are no longer valid are refused when the call is performed.
    if (error instanceof HoldfastError) return undefined;
    throw error;
  }
}
