import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { loadExecution } from "../../store/executions.js";
import type { ToolScope } from "../tool.js";
import type { McpContext, McpTools } from "./guarded-server.js";

const NO_TOOLS: McpTools = { tools: () => [], warnings: [], close: async () => {} };

/** Connects to the agent's servers for one turn. One that cannot be used costs only its own tools. */
export async function connectMcpTools(scope: ToolScope, context: McpContext): Promise<McpTools> {
  const entries = Object.entries(scope.agent.mcp_servers ?? {}).filter(([, definition]) => !definition.disabled);
  if (entries.length === 0) return NO_TOOLS;

  // The SDK takes a while to load, and most agents have no server.
  const { openServer } = await import("./guarded-server.js");
  const mask = createMask({ ...scope.masked, ...scope.secrets });
  const leftOut = (name: string, cause: string): McpTools => ({
    ...NO_TOOLS,
    warnings: [mask.text(`The MCP server "${name}" is left out: ${cause.replace(/\.$/, "")}.`)],
  });
  const servers = await Promise.all(
    entries.slice(0, LIMITS.mcp.servers).map(async ([name, definition]) => {
      if (!("unusable" in definition))
        return openServer(name, definition, scope, context).catch((error) => leftOut(name, errorMessage(error)));
      // Such an entry stays as it is for the whole execution, so the person hears of it once.
      const { turnSeq } = await loadExecution(context.store, scope.executionId);
      return turnSeq > 0 ? NO_TOOLS : leftOut(name, definition.unusable);
    }),
  );
  const close = async () => void (await Promise.all(servers.map((server) => server.close())));
  if (context.signal.aborted) await close();
  context.signal.throwIfAborted();
  const tooMany =
    entries.length > LIMITS.mcp.servers ? [`Only the first ${LIMITS.mcp.servers} MCP servers are used.`] : [];
  return {
    tools: () => servers.flatMap((server) => server.tools()),
    warnings: [...tooMany, ...servers.flatMap(({ warnings }) => warnings)],
    close,
  };
}
