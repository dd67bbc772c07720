import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import type { Socket } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { errorMessage, HoldfastError, systemErrorCode } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { problemResponse } from "./responses.js";

export type Answer = Parameters<typeof getRequestListener>[0];

// Longer than clients and proxies keep an idle connection, so that none sends on one that is closing.
const KEEP_ALIVE_MS = 75_000;

export async function listen(address: URL, answer: Answer) {
  const url = new URL(address);
  if (url.protocol !== "http:") {
    throw new HoldfastError(
      "invalid_config",
      `The control plane cannot listen on ${url.origin}; set HOLDFAST_URL to an http address and put TLS in a proxy.`,
    );
  }
  const server = createServer(
    { keepAliveTimeout: KEEP_ALIVE_MS, headersTimeout: LIMITS.api.headersMs, connectionsCheckingInterval: 1000 },
    inTurn(
      getRequestListener(answer, {
        overrideGlobalObjects: false,
        errorHandler: () =>
          problemResponse({ code: "invalid_request", message: "The request's address or Host header is malformed." }),
      }),
    ),
  );
  limitConnections(server);
  server.listen({ host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port || 80) });
  await once(server, "listening").catch((error: unknown) => {
    throw listenFailure(url, error);
  });
  const bound = server.address();
  if (typeof bound === "object" && bound !== null) url.port = String(bound.port);

  return {
    /** With the port that was really taken, where 0 was asked for. */
    url: url.origin,
    /** Lets the requests in flight finish, for a short while. */
    async close() {
      const closeIdle = setInterval(() => server.closeIdleConnections(), 20);
      const closeAll = setTimeout(() => server.closeAllConnections(), LIMITS.operations.serverStopMs);
      await new Promise((resolve) => server.close(resolve));
      clearInterval(closeIdle);
      clearTimeout(closeAll);
    },
  };
}

/** A pipelined request waits for its turn: until then its response would not notice the connection closing. */
const inTurn =
  (serve: RequestListener): RequestListener =>
  (request, response) => {
    if (response.socket) serve(request, response);
    else response.once("socket", () => setImmediate(serve, request, response));
  };

/** Past the limit the connection that has been idle longest makes way, so that a flood of them keeps nobody out. */
function limitConnections(server: Server): void {
  const idle = new Set<Socket>();
  const openRequests = new Map<Socket, number>();
  server.on("connection", (socket) => {
    idle.add(socket.once("close", () => idle.delete(socket) || openRequests.delete(socket)));
    const [oldest] = idle;
    if (oldest && idle.size + openRequests.size > LIMITS.api.connections) idle.delete(oldest.destroy());
  });
  function count(socket: Socket, change: number): void {
    const open = (openRequests.get(socket) ?? 0) + change;
    if (open > LIMITS.api.pipelinedRequests) socket.destroy();
    if (socket.destroyed) return;
    idle.delete(socket);
    openRequests.delete(socket);
    if (open > 0) openRequests.set(socket, open);
    else idle.add(socket);
  }
  server.on("request", ({ socket }, response) => {
    count(socket, 1);
    response.once("finish", () => count(socket, -1));
  });
}

function listenFailure(url: URL, cause: unknown): HoldfastError {
  if (systemErrorCode(cause) === "EADDRINUSE") {
    const message = `Another program listens on ${url.host}; stop it, or set HOLDFAST_URL to a free port.`;
    return new HoldfastError("port_in_use", message, { cause });
  }
  const reason = systemErrorCode(cause) ?? errorMessage(cause);
  const message = `The control plane cannot listen on ${url.host} (${reason}); set HOLDFAST_URL to an address of this machine.`;
  return new HoldfastError("invalid_config", message, { cause });
}
