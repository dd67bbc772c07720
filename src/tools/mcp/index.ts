import { messageOf } from "../../domain/errors.js";
import { createMask } from "../../domain/mask.js";
import type { Tool, ToolScope } from "../tool.js";

const MAX_SERVERS = 64;
const MAX_TOOLS_PER_SERVER = 256;

interface McpTools {
  tools: Tool[];
  /** One sentence for each server, or part of one, that is left out. */
  warnings: string[];
  close(): Promise<void>;
}

/** Connects to the agent's servers for one turn. One that cannot be reached costs only its own tools. */
export async function connectMcpTools(scope: ToolScope, signal: AbortSignal): Promise<McpTools> {
  const entries = Object.entries(scope.agent.mcp_servers ?? {}).filter(([, definition]) => !definition.disabled);
  if (entries.length === 0) return { tools: [], warnings: [], close: async () => {} };

  // The SDK takes a while to load, and most agents have no server.
  const [{ McpServer }, { mcpToolOf }] = await Promise.all([import("./server.js"), import("./tool.js")]);
  const mask = createMask({ ...scope.masked, ...scope.secrets });
  const servers = entries.slice(0, MAX_SERVERS).map(([name, definition]) => new McpServer(name, definition, scope));
  const warnings = entries.length > MAX_SERVERS ? [`Only the first ${MAX_SERVERS} MCP servers are used.`] : [];
  const close = async () => void (await Promise.all(servers.map((server) => server.close())));

  const toolLists = await Promise.all(
    servers.map(async (server) => {
      try {
        const listed = [...new Map((await server.listTools(signal)).map((tool) => [tool.name, tool])).values()];
        if (listed.length > MAX_TOOLS_PER_SERVER) {
          warnings.push(`Only the first ${MAX_TOOLS_PER_SERVER} tools of the MCP server "${server.name}" are used.`);
        }
        return listed.slice(0, MAX_TOOLS_PER_SERVER).map((tool) => mcpToolOf(tool, server, mask));
      } catch (error) {
        warnings.push(mask.text(`The MCP server "${server.name}" is left out: ${messageOf(error)}.`));
        await server.close();
        return [];
      }
    }),
  );
  if (signal.aborted) await close();
  signal.throwIfAborted();
  return { tools: toolLists.flat(), warnings, close };
}
