import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { loadExecution } from "../../store/executions.js";
import type { Tool, ToolScope } from "../tool.js";
import type { GuardedServer, McpContext } from "./guarded-server.js";

interface McpTools {
  /** They change when a person lets a server start. */
  tools(): Tool[];
  /** One sentence for each server, or part of one, that is left out. */
  warnings: string[];
  close(): Promise<void>;
}

/** Connects to the agent's servers for one turn. One that cannot be used costs only its own tools. */
export async function connectMcpTools(scope: ToolScope, context: McpContext): Promise<McpTools> {
  const entries = Object.entries(scope.agent.mcp_servers ?? {}).filter(([, definition]) => !definition.disabled);
  if (entries.length === 0) return { tools: () => [], warnings: [], close: async () => {} };

  // The SDK takes a while to load, and most agents have no server.
  const { openServer } = await import("./guarded-server.js");
  const mask = createMask({ ...scope.masked, ...scope.secrets });
  const leftOut = (name: string, cause: string): GuardedServer => ({
    tools: () => [],
    warnings: [mask.text(`The MCP server "${name}" is left out: ${cause.replace(/\.$/, "")}.`)],
    close: async () => {},
  });
  // Such an entry stays as it is for the whole execution, so the person hears of it once.
  const unusable = async (name: string, cause: string): Promise<GuardedServer> => {
    const { turnSeq } = await loadExecution(context.store, scope.executionId);
    return { ...leftOut(name, cause), ...(turnSeq > 0 && { warnings: [] }) };
  };
  const servers = await Promise.all(
    entries
      .slice(0, LIMITS.mcp.servers)
      .map(([name, definition]) =>
        "unusable" in definition
          ? unusable(name, definition.unusable)
          : openServer(name, definition, scope, context).catch((error: unknown) => leftOut(name, errorMessage(error))),
      ),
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
