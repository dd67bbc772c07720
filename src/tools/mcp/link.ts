import { existsSync } from "node:fs";
import {
  ReadBuffer,
  StreamableHTTPClientTransport,
  serializeMessage,
  type Transport,
} from "@modelcontextprotocol/client";
import type { HttpServerDefinition, StdioServerDefinition } from "../../domain/agent-definition.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";
import { waitAtMost } from "../../domain/time.js";
import { createOutputMeter } from "../../os/output-meter.js";
import { spawnTied } from "../../shell/tied-process.js";
import type { ToolScope } from "../tool.js";
import { resolveLaunch, resolveVariables } from "./variables.js";

const GRACE_MS = 500;
const TERMINATE_SESSION_MS = 1000;
const CONNECTION_CLOSED = -32000;
const OVERSIZE = `it sent a message of over ${formatBytes(LIMITS.mcp.messageBytes)}`;
/** From one call to the next, or to the first, so that the pages of a list of tools count together. */
const ALLOWANCE = { bytes: LIMITS.mcp.outputBytes, lines: LIMITS.mcp.outputLines };
const FLOOD = `it sent over ${ALLOWANCE.lines} lines or ${formatBytes(ALLOWANCE.bytes)} between two calls`;

const isCall = (message: object): boolean => "method" in message && message.method === "tools/call";

/** A transport that can say why it stopped working. */
export interface Link {
  transport: Transport;
  /** A clause such as "it exited with code 1". Undefined while all is well. */
  failure(): string | undefined;
  /** Resolves when nothing of the connection is left. Never rejects. */
  close(): Promise<void>;
}

/** The SDK's own transport would leave a busy server, and any child of `npx`, behind. */
export function openStdioLink(name: string, server: StdioServerDefinition, scope: ToolScope): Link {
  const { argv, cwd, env } = resolveLaunch(name, server, scope);
  if (!existsSync(cwd)) throw new HoldfastError("invalid_agent", `its directory ${cwd} does not exist`);
  const child = spawnTied(argv, { cwd, env, mayLinger: true });
  const close = () => child.end(GRACE_MS, GRACE_MS);
  let failure: string | undefined;
  void child.ended.then((cause) => {
    failure ??= `it ${cause}`;
    transport.onclose?.();
  });

  const incoming = new ReadBuffer({ maxBufferSize: LIMITS.mcp.messageBytes });
  const meter = createOutputMeter(ALLOWANCE);
  const cutOff = (cause: string): void => {
    failure ??= cause;
    child.kill();
    child.stdout.destroy();
  };
  const receive = (chunk: Buffer) => {
    if (!meter.admits(chunk)) return cutOff(FLOOD);
    // Node would otherwise read on for as long as the pipe is full, and other sessions would wait.
    child.stdout.pause();
    setImmediate(() => child.stdout.resume());
    try {
      incoming.append(chunk);
    } catch {
      return cutOff(OVERSIZE);
    }
    for (;;) {
      try {
        const message = incoming.readMessage();
        if (!message) return;
        transport.onmessage?.(message);
      } catch {
        // Servers log to stdout too, and such a line is no message.
      }
    }
  };

  const transport: Transport = {
    start: async () => void child.stdout.on("data", receive),
    async send(message) {
      if (isCall(message)) meter.renew();
      child.stdin.write(serializeMessage(message));
    },
    close,
  };
  return { transport, failure: () => failure, close };
}

export function openHttpLink(name: string, server: HttpServerDefinition, scope: ToolScope): Link {
  const variables = resolveVariables(name, scope);
  const url = variables.expand(server.url);
  if (!/^https?:/.test(url) || !URL.canParse(url))
    throw new HoldfastError("invalid_agent", "its url is not an HTTP URL");
  let failure: string | undefined;

  const meter = createOutputMeter(ALLOWANCE);
  const boundedFetch = async (input: string | URL, init?: RequestInit): Promise<Response> => {
    const response = await fetch(input, init);
    let bytes = 0;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        bytes += chunk.length;
        if (meter.admits(chunk) && bytes <= LIMITS.mcp.messageBytes) return controller.enqueue(chunk);
        failure = bytes > LIMITS.mcp.messageBytes ? OVERSIZE : FLOOD;
        controller.error(new Error(failure));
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
  transport.send = (message, options) => {
    if (isCall(message)) meter.renew();
    return send(message, {
      ...options,
      onRequestStreamEnd() {
        if (Array.isArray(message) || !("method" in message && "id" in message)) return;
        const error = { code: CONNECTION_CLOSED, message: "the connection ended before the answer" };
        transport.onmessage?.({ jsonrpc: "2.0", id: message.id, error });
      },
    });
  };

  return {
    transport,
    failure: () => failure,
    async close() {
      await waitAtMost(TERMINATE_SESSION_MS, transport.terminateSession());
      await transport.close();
    },
  };
}
