import { StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { atMost } from "../../domain/deadline.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { HttpServerDefinition } from "../../domain/mcp-definition.js";
import { type Link, OVERSIZE } from "./link.js";
import type { ServerVariables } from "./variables.js";

const FAREWELL_MS = 1000;
const CONNECTION_CLOSED = -32000;

export function httpLinkOf(server: HttpServerDefinition, variables: ServerVariables): Link {
  const url = variables.expand(server.url);
  if (!/^https?:/.test(url) || !URL.canParse(url))
    throw new HoldfastError("invalid_agent", "its url is not an HTTP URL");
  let fault: string | undefined;

  const boundedFetch = async (input: string | URL, init?: RequestInit): Promise<Response> => {
    const response = await fetch(input, init);
    let bytes = 0;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        bytes += chunk.length;
        if (bytes <= LIMITS.mcp.messageBytes) return controller.enqueue(chunk);
        fault = OVERSIZE;
        controller.error(new Error(OVERSIZE));
      },
    });
    return response.body ? new Response(response.body.pipeThrough(counter), response) : response;
  };

  const transport = new StreamableHTTPClientTransport(new URL(url), {
    requestInit: { headers: variables.expandAll(server.headers) },
    fetch: boundedFetch,
  });

  // Left alone, the SDK waits out the deadline for a request whose stream has ended. It drops this answer to one that
  // already had its own.
  const send = transport.send.bind(transport);
  transport.send = (message, options) =>
    send(message, {
      ...options,
      onRequestStreamEnd() {
        if (Array.isArray(message) || !("method" in message && "id" in message)) return;
        const error = { code: CONNECTION_CLOSED, message: "the connection ended before the answer" };
        transport.onmessage?.({ jsonrpc: "2.0", id: message.id, error });
      },
    });

  return {
    transport,
    fault: () => fault,
    async close() {
      await atMost(FAREWELL_MS, transport.terminateSession());
      await transport.close();
    },
  };
}
