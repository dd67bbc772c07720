// A turn's tools as an MCP server.
import { type CallToolResult, createMcpHandler, Server, type Tool } from "@modelcontextprotocol/server";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { ToolSpec } from "../../tools/tool.js";
import type { Exchange, ToolReply } from "../external/exchange.js";
import type { Bridge, BridgeRoute } from "./server.js";

export const SERVER_NAME = "holdfast";

// Engines give up on a silent call after 60 s.
const PROGRESS_EVERY_MS = 10_000;

interface ServedTools {
  tools: readonly ToolSpec[];
  call: Exchange["call"];
  progressEveryMs?: number;
}

export async function serveTools(bridge: Bridge, served: ServedTools): Promise<BridgeRoute> {
  const mcp = createMcpHandler(() => createMcpServer(served), {
    responseMode: "sse",
    maxRequestBodySize: LIMITS.externalEngines.bridgeRequestBytes,
  });
  const route = await bridge.open((request) => mcp.fetch(request));
  return {
    ...route,
    close() {
      route.close();
      mcp.close().catch(() => {});
    },
  };
}

function createMcpServer({ tools, call, progressEveryMs = PROGRESS_EVERY_MS }: ServedTools): Server {
  const server = new Server({ name: SERVER_NAME, version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({
    tools: tools.map((tool): Tool => ({ ...tool, inputSchema: { ...tool.inputSchema, type: "object" } })),
  }));
  server.setRequestHandler("tools/call", async ({ params }, { mcpReq }) => {
    const progressToken = mcpReq._meta?.progressToken;
    let progress = 0;
    const ticker = setInterval(() => {
      if (progressToken === undefined) return;
      mcpReq
        .notify({ method: "notifications/progress", params: { progressToken, progress: ++progress } })
        .catch(() => {});
    }, progressEveryMs);
    // The call goes on if the engine hangs up: only the turn may stop a command.
    const args = (params.arguments ?? {}) as JsonObject;
    const reply = call({ tool: params.name, args, isListening: () => !mcpReq.signal.aborted });
    return toCallToolResult(await reply.finally(() => clearInterval(ticker)));
  });
  return server;
}

function toCallToolResult({ text, isError, media = [] }: ToolReply): CallToolResult {
  const blocks = media.map(({ mediaType: mimeType, base64 }, index): CallToolResult["content"][number] =>
    mimeType.startsWith("image/")
      ? { type: "image", mimeType, data: base64 }
      : { type: "resource", resource: { uri: `${SERVER_NAME}:media/${index}`, mimeType, blob: base64 } },
  );
  return { isError, content: [{ type: "text", text }, ...blocks] };
}
