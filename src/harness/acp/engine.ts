// An ACP agent as an external engine: one process and one prompt at a time, in a session that is loaded again.
import { Writable } from "node:stream";
import {
  type ClientContext,
  type ContentBlock,
  type NewSessionRequest,
  ndJsonStream,
  PROTOCOL_VERSION,
  RequestError,
} from "@agentclientprotocol/sdk";
import { loadOperatorFile } from "../../config/operator-file.js";
import type { RunnerConfig } from "../../config/runner-config.js";
import type { ListedAcpAgent } from "../../domain/agent-definition.js";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { shorten } from "../../domain/text.js";
import { waitAtMost } from "../../domain/time.js";
import { spawnTied } from "../../shell/tied-process.js";
import { SERVER_NAME, serveTools } from "../bridge/mcp-tools.js";
import { type BridgeRoute, createBridge } from "../bridge/server.js";
import type { EngineFactory } from "../external/adapter.js";
import type { EngineContext, EngineThread } from "../external/engine.js";
import { conversationMissing, RetryableEngineError } from "../external/errors.js";
import { createAcpClient } from "./client.js";
import { type AcpContext, type AgentLaunch, prepareLaunch, resolveAgentCommand } from "./launch.js";
import { readAgentOutput } from "./output.js";

const AUTH_REQUIRED = -32000;
const NOT_FOUND = -32002;
const EXIT_GRACE_MS = 2000;
const TERM_GRACE_MS = 500;

export function bootAcp(config: RunnerConfig, listed: Record<string, ListedAcpAgent>): EngineFactory {
  const bridge = createBridge(config.mcpBridgeEndpoint);
  return {
    close: bridge.close,
    async createEngine(turn) {
      const operator = await loadOperatorFile(config.home);
      const command = resolveAgentCommand(turn, { ...operator.acp_agents, ...listed });
      const hasProfile = command.profile !== undefined;
      return {
        name: command.name,
        takesInstructions: hasProfile,
        reportsSteps: hasProfile,
        open: (context) => openThread(context, { config, bridge, command }),
      };
    },
  };
}

async function openThread(context: EngineContext, acp: AcpContext): Promise<EngineThread> {
  const { turn, exchange, defer } = context;
  const { name, argv } = acp.command;
  const launch = await prepareLaunch(context, acp);
  const toolRoute = await serveTools(acp.bridge, { tools: turn.tools, call: exchange.call });
  defer(toolRoute.close);
  exchange.signal.throwIfAborted();

  let stage: "opening" | "prompting" | "done" = "opening";
  const child = spawnTied(argv, { cwd: launch.cwd, env: launch.env, mayLinger: false });
  // After a whole prompt, the agent gets time to store its conversation and leave by itself.
  defer(() =>
    stage === "done"
      ? child.end(LIMITS.externalEngines.exitMs, LIMITS.externalEngines.exitMs)
      : child.end(0, TERM_GRACE_MS),
  );
  const isPrompting = (): boolean => stage === "prompting";
  const output = readAgentOutput(child.stdout, { name, exchange, isPrompting });
  const stream = ndJsonStream(Writable.toWeb(child.stdin), output);
  const { agent } = createAcpClient(context, acp.command, isPrompting).connect(stream);
  void child.ended.then((cause) => {
    if (stage !== "done") exchange.fail(new RetryableEngineError("engine_failed", `${name} ${shorten(cause, 1000)}.`));
  });

  async function throwTranslated(error: unknown): Promise<never> {
    if (error instanceof HoldfastError) throw error;
    // The connection closes a moment before the exit that explains it.
    if (!(error instanceof RequestError)) await waitAtMost(EXIT_GRACE_MS, child.ended);
    if (error instanceof RequestError && error.code === AUTH_REQUIRED) {
      throw new HoldfastError(
        "model_auth",
        `${name} is not signed in; sign in as the worker's user, or give it a key.`,
      );
    }
    throw (
      launch.lastModelError?.() ?? new RetryableEngineError("engine_failed", `${name} failed: ${formatDetail(error)}`)
    );
  }

  const { sessionId, takesImages } = await openSession(agent, context, { name, launch, toolRoute }).catch(
    throwTranslated,
  );
  return {
    id: sessionId,
    async prompt({ text, images }) {
      const shown = images.map(
        ({ mediaType, base64 }): ContentBlock => ({ type: "image", mimeType: mediaType, data: base64 }),
      );
      exchange.stopping.addEventListener("abort", () => agent.notify("session/cancel", { sessionId }).catch(() => {}));
      stage = "prompting";
      const { stopReason } = await agent
        .request("session/prompt", { sessionId, prompt: [{ type: "text", text }, ...(takesImages ? shown : [])] })
        .catch(throwTranslated);
      stage = "done";
      if (stopReason === "cancelled" || exchange.stopping.aborted) return "stopped";
      const modelError = launch.lastModelError?.();
      if (modelError) throw modelError;
      if (stopReason === "end_turn") return "finished";
      throw new HoldfastError(
        "model_rejected",
        `${name} stopped early (${stopReason}); continue the session, or reword the request.`,
      );
    },
  };
}

function formatDetail(error: unknown): string {
  const data = error instanceof RequestError && error.data ? ` ${JSON.stringify(error.data)}` : "";
  return shorten(`${errorMessage(error)}${data}`, 500);
}

async function openSession(
  agent: ClientContext,
  { turn, mustResume }: EngineContext,
  { name, launch, toolRoute }: { name: string; launch: AgentLaunch; toolRoute: BridgeRoute },
): Promise<{ sessionId: string; takesImages: boolean }> {
  const { protocolVersion, agentCapabilities = {} } = await agent.request("initialize", {
    protocolVersion: PROTOCOL_VERSION,
    clientCapabilities: {},
  });
  const { loadSession, sessionCapabilities, mcpCapabilities, promptCapabilities } = agentCapabilities;
  if (protocolVersion !== PROTOCOL_VERSION || !(loadSession || sessionCapabilities?.resume)) {
    const message = `${name} cannot load a session again over ACP ${PROTOCOL_VERSION}, so it could not go on after an approval; upgrade it.`;
    throw new HoldfastError("engine_failed", message);
  }
  const headers = [{ name: "Authorization", value: `Bearer ${toolRoute.token}` }];
  const mcpServers = mcpCapabilities?.http
    ? [{ type: "http" as const, name: SERVER_NAME, url: toolRoute.url, headers }]
    : [];
  const setup: NewSessionRequest = { cwd: launch.cwd, mcpServers, _meta: launch.sessionMeta };
  const takesImages = promptCapabilities?.image === true;

  const sessionId = turn.threadId;
  if (sessionId) {
    try {
      // Resuming spares the replay of the whole conversation.
      await agent.request(sessionCapabilities?.resume ? "session/resume" : "session/load", { ...setup, sessionId });
      return { sessionId, takesImages };
    } catch (error) {
      if (!(error instanceof RequestError) || error.code === AUTH_REQUIRED) throw error;
      const isMissing = error.code === NOT_FOUND || /not found/i.test(formatDetail(error));
      if (mustResume) throw isMissing ? conversationMissing(name, formatDetail(error)) : error;
    }
  }
  return { sessionId: (await agent.request("session/new", setup)).sessionId, takesImages };
}
