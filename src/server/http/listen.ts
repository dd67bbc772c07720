import { once } from "node:events";
import { createServer } from "node:http";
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
    { keepAliveTimeout: KEEP_ALIVE_MS },
    getRequestListener(answer, {
      overrideGlobalObjects: false,
      errorHandler: () =>
        problemResponse({ code: "invalid_request", message: "The request's address or Host header is malformed." }),
    }),
  );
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

function listenFailure(url: URL, cause: unknown): HoldfastError {
  if (systemErrorCode(cause) === "EADDRINUSE") {
    const message = `Another program listens on ${url.host}; stop it, or set HOLDFAST_URL to a free port.`;
    return new HoldfastError("port_in_use", message, { cause });
  }
  const reason = systemErrorCode(cause) ?? errorMessage(cause);
  const message = `The control plane cannot listen on ${url.host} (${reason}); set HOLDFAST_URL to an address of this machine.`;
  return new HoldfastError("invalid_config", message, { cause });
}
