// The loopback server through which engines in other processes reach their turn.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { errorMessage, HoldfastError } from "../../domain/errors.js";

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** `path` is what follows the route's URL. */
type BridgeHandler = (request: Request, path: string) => Promise<Response>;

/** The address of one handler. Its token reaches no other, and none at all after `close`. */
export interface BridgeRoute {
  url: string;
  token: string;
  close(): void;
}

export type Bridge = ReturnType<typeof createBridge>;

export const errorResponse = (status: number, message: string): Response =>
  Response.json({ type: "error", error: { type: "invalid_request_error", message } }, { status });

// Looked up by digest, so that the time taken says nothing about any token.
const hashToken = (token: string): string => createHash("sha256").update(token).digest("hex");

/** Listens from the first `open`, at `endpoint` or on a free port. */
export function createBridge(endpoint = "http://127.0.0.1:0/mcp") {
  const address = new URL(endpoint);
  if (address.protocol !== "http:" || !LOOPBACK.test(address.hostname) || address.username || address.search) {
    const message =
      "mcpBridgeEndpoint must be a plain loopback address, such as http://127.0.0.1:7411/mcp; engines run on the worker's own host.";
    throw new HoldfastError("invalid_config", message);
  }
  const root = address.pathname.replace(/\/+$/, "");
  const handlers = new Map<string, BridgeHandler>();
  let listening: Promise<Server> | undefined;

  async function dispatch(request: Request): Promise<Response> {
    const { headers } = request;
    if (headers.has("origin")) return errorResponse(403, "The bridge does not serve browsers.");
    const token = /^Bearer (.+)$/i.exec(headers.get("authorization") ?? "")?.[1] ?? headers.get("x-api-key") ?? "";
    const handler = handlers.get(hashToken(token));
    if (!handler) return errorResponse(401, "The token belongs to no turn that is under way.");
    const { pathname } = new URL(request.url);
    return pathname.startsWith(root)
      ? handler(request, pathname.slice(root.length))
      : errorResponse(404, "No such path.");
  }

  async function listen(): Promise<Server> {
    // An idle connection that is closed just as the engine reuses it would lose a call.
    const server = createServer(
      { keepAliveTimeout: 0 },
      getRequestListener(dispatch, { overrideGlobalObjects: false }),
    );
    try {
      await once(server.listen(Number(address.port || 80), address.hostname.replace(/[[\]]/g, "")), "listening");
      return server.unref();
    } catch (error) {
      listening = undefined;
      const message = `The bridge cannot listen at ${address.host} (${errorMessage(error)}); give each worker its own mcpBridgeEndpoint, or none.`;
      throw new HoldfastError("port_in_use", message);
    }
  }

  return {
    async open(handler: BridgeHandler): Promise<BridgeRoute> {
      listening ??= listen();
      const { port } = (await listening).address() as AddressInfo;
      const token = randomBytes(32).toString("hex");
      const key = hashToken(token);
      handlers.set(key, handler);
      return { url: `http://${address.hostname}:${port}${root}`, token, close: () => void handlers.delete(key) };
    },
    async close() {
      const server = await listening?.catch(() => undefined);
      listening = undefined;
      handlers.clear();
      server?.close().closeAllConnections();
    },
  };
}
