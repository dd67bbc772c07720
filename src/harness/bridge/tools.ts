// A turn's tools as an MCP server.
import { type CallToolResult, createMcpHandler, Server, type Tool } from "@modelcontextprotocol/server";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { ToolSpec } from "../../tools/tool.js";
import type { Exchange, ToolReply } from "../outside/exchange.js";
import type { Bridge, Door } from "./listener.js";

export const SERVER_NAME = "holdfast";

// Engines give up on a silent call after 60 s.
const PROGRESS_EVERY_MS = 10_000;

interface ServedTools {
  tools: readonly ToolSpec[];
  call: Exchange["call"];
  progressEveryMs?: number;
}

export async function serveTools(bridge: Bridge, served: ServedTools): Promise<Door> {
  const mcp = createMcpHandler(() => serverOf(served), {
    responseMode: "sse",
    maxRequestBodySize: LIMITS.outsideEngines.bridgeRequestBytes,
  });
  const door = await bridge.open((request) => mcp.fetch(request));
  return {
    ...door,
    close() {
      door.close();
      mcp.close().catch(() => {});
    },
  };
}

function serverOf({ tools, call, progressEveryMs = PROGRESS_EVERY_MS }: ServedTools): Server {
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
    const reply = call({ tool: params.name, args, isHeard: () => !mcpReq.signal.aborted });
    return resultOf(await reply.finally(() => clearInterval(ticker)));
  });
  return server;
}

function resultOf({ text, isError, media = [] }: ToolReply): CallToolResult {
  const blocks = media.map(({ mediaType: mimeType, base64 }, index): CallToolResult["content"][number] =>
    mimeType.startsWith("image/")
      ? { type: "image", mimeType, data: base64 }
      : { type: "resource", resource: { uri: `${SERVER_NAME}:media/${index}`, mimeType, blob: base64 } },
  );
  return { isError, content: [{ type: "text", text }, ...blocks] };
}
