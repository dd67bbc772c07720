import { HoldfastError } from "../domain/errors.js";
import type { JsonObject } from "../domain/json.js";
import type { Policy } from "../policy/index.js";
import type { Shell } from "../shell/shell.js";
import { fileTools } from "./files/index.js";
import { connectMcpTools } from "./mcp/index.js";
import { shellTools } from "./shell/index.js";
import { submitResultTool } from "./submit-result.js";
import type { Tool, ToolScope } from "./tool.js";
import { webFetchTool } from "./web-fetch.js";

/** The tools of one turn. */
export interface Toolbox {
  tools(): readonly Tool[];
  /** What the person should know, such as a server that did not start. */
  warnings: string[];
  close(): Promise<void>;
}

export interface ToolboxParts {
  shell: Shell;
  policy: Policy;
  outputSchema: JsonObject | null;
  signal: AbortSignal;
}

export async function openToolbox(
  scope: ToolScope,
  { shell, policy, outputSchema, signal }: ToolboxParts,
): Promise<Toolbox> {
  for (const [name, server] of Object.entries(scope.agent.mcp_servers ?? {})) {
    const refusal = policy.refusalOfServer(server);
    if (refusal) throw new HoldfastError("denied_by_policy", `The MCP server ${name} may not be started. ${refusal}`);
  }
  const builtIn = [
    ...(await shellTools(scope, shell)),
    ...fileTools(scope),
    webFetchTool(),
    ...(outputSchema ? [submitResultTool(outputSchema)] : []),
  ];
  const mcp = await connectMcpTools(scope, signal);
  const tools = [...builtIn, ...mcp.tools];
  return { tools: () => tools, warnings: mcp.warnings, close: mcp.close };
}
