import {
  type CallToolResult,
  Client,
  type Tool as ListedTool,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
} from "@modelcontextprotocol/client";
import type { UsableServerDefinition } from "../../domain/agent-definition.js";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { type JsonObject, pruneJson } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { shorten } from "../../domain/text.js";
import type { ToolScope } from "../tool.js";
import { type Link, openHttpLink, openStdioLink } from "./link.js";

const MAX_CAUSE_CHARS = 1000;
/** JSON-RPC's codes for a request that the server turned down without acting on it. */
const REFUSALS = new Set([-32600, -32601, -32602]);
/** HTTP's statuses for the same. 404 is how a server says that it no longer knows the session. */
const HTTP_REFUSALS = new Set([400, 401, 403, 404, 405, 413, 429]);
/** How an HTTP server turns down a handshake that it does not know. */
const HTTP_HANDSHAKE_REFUSALS = new Set([400, 404, 405]);

type CallReply =
  | { kind: "answered"; result: CallToolResult }
  /** The tool did not run. */
  | { kind: "not_run"; cause: string }
  /** The call was sent, and nothing says whether it had its effect. */
  | { kind: "lost"; cause: string };

interface Connection {
  client: Client;
  link: Link;
  tools: ListedTool[];
}

/** One server of one execution. After a failure the next call connects afresh; no call is ever sent twice. */
export class McpServer {
  private connection: Promise<Connection> | undefined;
  private readonly links: Link[] = [];
  private closed = false;
  /** Whether it may hold state that the agent gave it. */
  wasCalled = false;

  constructor(
    readonly name: string,
    private readonly definition: UsableServerDefinition,
    private readonly scope: ToolScope,
  ) {}

  async listTools(signal: AbortSignal): Promise<ListedTool[]> {
    return (await this.ensureConnected(signal)).tools;
  }

  async call(tool: ListedTool, args: JsonObject, signal: AbortSignal): Promise<CallReply> {
    let connection: Connection;
    try {
      connection = await this.ensureConnected(signal);
    } catch (error) {
      signal.throwIfAborted();
      return { kind: "not_run", cause: errorMessage(error) };
    }
    const seconds = this.definition.timeout_seconds ?? LIMITS.mcp.defaultCallSeconds;
    const used = this.connection;
    this.wasCalled = true;
    try {
      // Given the definition, the SDK never sends a call again. A result of the wrong shape is still what happened.
      const toolDefinition = { ...tool, outputSchema: undefined };
      const options = { signal, timeout: seconds * 1000, toolDefinition };
      const result = await connection.client.callTool({ name: tool.name, arguments: args }, options);
      return { kind: "answered", result: pruneJson(result, LIMITS.executions.jsonDepth) };
    } catch (error) {
      signal.throwIfAborted();
      const cause = this.describeFailure(error, connection.link, isTimeout(error) && `${seconds} s (timeout_seconds)`);
      if (error instanceof ProtocolError && REFUSALS.has(error.code)) return { kind: "not_run", cause };
      if (!(error instanceof SdkHttpError)) return { kind: "lost", cause };
      if (this.connection === used) this.connection = undefined;
      return { kind: HTTP_REFUSALS.has(error.status) ? "not_run" : "lost", cause };
    }
  }

  /** Ends the server, so that its next use starts it afresh. */
  async disconnect(): Promise<void> {
    this.connection = undefined;
    await Promise.all(this.links.splice(0).map((link) => link.close()));
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.disconnect();
  }

  private async ensureConnected(signal: AbortSignal): Promise<Connection> {
    const earlier = this.connection;
    const working = await earlier?.catch(() => undefined);
    if (working && !working.link.failure()) return working;
    // Of calls that find it broken together, only the first connects.
    if (!this.connection || this.connection === earlier) this.connection = this.connect(signal);
    return this.connection;
  }

  /**
   * The 2025 handshake comes first, since some older servers exit at any other opening. A server that speaks only
   * the 2026 protocol refuses it.
   */
  private async connect(signal: AbortSignal, mode: "legacy" | "auto" = "legacy"): Promise<Connection> {
    signal.throwIfAborted();
    if (this.closed) throw new HoldfastError("unreachable", "the turn has ended");
    const { name, definition, scope } = this;
    const link =
      "command" in definition ? openStdioLink(name, definition, scope) : openHttpLink(name, definition, scope);
    this.links.push(link);

    const seconds = definition.connect_timeout_seconds ?? LIMITS.mcp.defaultConnectSeconds;
    const deadline = new AbortController();
    // Closing also ends the steps of the handshake that take no signal.
    deadline.signal.addEventListener("abort", () => void link.close());
    const abort = () => deadline.abort();
    const timer = setTimeout(abort, seconds * 1000);
    signal.addEventListener("abort", abort);
    try {
      const client = new Client({ name: "holdfast", version: "1" }, { logger: {}, versionNegotiation: { mode } });
      const options = { signal: deadline.signal, timeout: seconds * 1000 };
      await client.connect(link.transport, options);
      const { tools } = await client.listTools(undefined, options);
      return { client, link, tools: pruneJson(tools, LIMITS.executions.jsonDepth) };
    } catch (error) {
      const late = (deadline.signal.aborted || isTimeout(error)) && `${seconds} s (connect_timeout_seconds)`;
      const cause = this.describeFailure(error, link, late);
      abort();
      if (mode === "legacy" && refusesHandshake(error)) return this.connect(signal, "auto");
      throw new HoldfastError("unreachable", cause);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", abort);
    }
  }

  private describeFailure(error: unknown, link: Link, missedDeadline: string | false): string {
    if (missedDeadline) return `it did not answer within ${missedDeadline}`;
    const status = error instanceof SdkHttpError ? `it answered HTTP ${error.status}: ` : "";
    const detail = error instanceof Error && error.cause ? ` (${errorMessage(error.cause)})` : "";
    const cause = link.failure() ?? `${status}${errorMessage(error)}${detail}`;
    // Masked before it is cut, since half a secret would no longer be recognised.
    const masked = createMask({ ...this.scope.masked, ...this.scope.secrets }).text(cause);
    return shorten(masked, MAX_CAUSE_CHARS).replace(/\s+/g, " ").trim().replace(/\.$/, "");
  }
}

const isTimeout = (error: unknown): boolean => error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;

/** Servers differ: "unsupported version", "method not found", or a complaint about fields that 2025 did not have. */
const refusesHandshake = (error: unknown): boolean =>
  error instanceof ProtocolError || (error instanceof SdkHttpError && HTTP_HANDSHAKE_REFUSALS.has(error.status));
