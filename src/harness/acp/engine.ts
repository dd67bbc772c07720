// An ACP agent as an outside engine: one process and one prompt at a time, in a session that is loaded again.
import { Readable, Writable } from "node:stream";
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
import type { ListedAcpAgent } from "../../domain/acp-definition.js";
import { atMost } from "../../domain/deadline.js";
import { HoldfastError, messageOf } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { shorten } from "../../domain/text.js";
import { startTied } from "../../shell/tied-process.js";
import { createBridge, type Door } from "../bridge/listener.js";
import { SERVER_NAME, serveTools } from "../bridge/tools.js";
import type { Booted } from "../outside/adapter.js";
import { conversationMissing, type Opening, RetryableError, type Thread } from "../outside/engine.js";
import { chooseAgent } from "./choice.js";
import { clientOf } from "./client.js";
import { type AcpParts, type Launch, launchOf } from "./launch.js";

const AUTH_REQUIRED = -32000;
const NOT_FOUND = -32002;
const EXIT_GRACE_MS = 2000;
const TERM_GRACE_MS = 500;

export function bootAcp(config: RunnerConfig, given: Record<string, ListedAcpAgent>): Booted {
  const bridge = createBridge(config.mcpBridgeEndpoint);
  return {
    close: bridge.close,
    async engineFor(turn) {
      const operator = await loadOperatorFile(config.home);
      const choice = chooseAgent(turn, { ...operator.acp_agents, ...given });
      const hasProfile = choice.profile !== undefined;
      return {
        name: choice.name,
        takesInstructions: hasProfile,
        reportsSteps: hasProfile,
        open: (opening) => openThread(opening, { config, bridge, choice }),
      };
    },
  };
}

async function openThread(opening: Opening, parts: AcpParts): Promise<Thread> {
  const { turn, exchange, defer } = opening;
  const { name, argv } = parts.choice;
  const launch = await launchOf(opening, parts);
  const door = await serveTools(parts.bridge, { tools: turn.tools, call: exchange.call });
  defer(door.close);
  exchange.signal.throwIfAborted();

  let stage: "opening" | "prompting" | "done" = "opening";
  const child = startTied(argv, { cwd: launch.cwd, env: launch.env, mayLinger: false });
  // After a whole prompt, the agent gets time to store its conversation and leave by itself.
  defer(() =>
    stage === "done"
      ? child.end(LIMITS.outsideEngines.exitMs, LIMITS.outsideEngines.exitMs)
      : child.end(0, TERM_GRACE_MS),
  );
  const stream = ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>);
  const { agent } = clientOf(opening, parts.choice, () => stage === "prompting").connect(stream);
  void child.ended.then((cause) => {
    if (stage !== "done") exchange.fail(new RetryableError("engine_failed", `${name} ${shorten(cause, 1000)}.`));
  });

  async function explain(error: unknown): Promise<never> {
    if (error instanceof HoldfastError) throw error;
    // The connection closes a moment before the exit that explains it.
    if (!(error instanceof RequestError)) await atMost(EXIT_GRACE_MS, child.ended);
    if (error instanceof RequestError && error.code === AUTH_REQUIRED) {
      throw new HoldfastError(
        "model_auth",
        `${name} is not signed in; sign in as the worker's user, or give it a key.`,
      );
    }
    throw launch.relay?.fault() ?? new RetryableError("engine_failed", `${name} failed: ${detailOf(error)}`);
  }

  const { sessionId, takesImages } = await openSession(agent, { opening, name, launch, door }).catch(explain);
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
        .catch(explain);
      stage = "done";
      if (stopReason === "cancelled" || exchange.stopping.aborted) return "stopped";
      const fault = launch.relay?.fault();
      if (fault) throw fault;
      if (stopReason === "end_turn") return "finished";
      throw new HoldfastError(
        "model_rejected",
        `${name} stopped early (${stopReason}); continue the session, or reword the request.`,
      );
    },
  };
}

const detailOf = (error: unknown): string =>
  shorten(
    `${messageOf(error)}${error instanceof RequestError && error.data ? ` ${JSON.stringify(error.data)}` : ""}`,
    500,
  );

async function openSession(
  agent: ClientContext,
  { opening, name, launch, door }: { opening: Opening; name: string; launch: Launch; door: Door },
): Promise<{ sessionId: string; takesImages: boolean }> {
  const { protocolVersion, agentCapabilities: can = {} } = await agent.request("initialize", {
    protocolVersion: PROTOCOL_VERSION,
    clientCapabilities: {},
  });
  if (protocolVersion !== PROTOCOL_VERSION || !(can.loadSession || can.sessionCapabilities?.resume)) {
    const message = `${name} cannot load a session again over ACP ${PROTOCOL_VERSION}, so it could not go on after an approval; upgrade it.`;
    throw new HoldfastError("engine_failed", message);
  }
  const headers = [{ name: "Authorization", value: `Bearer ${door.token}` }];
  const mcpServers = can.mcpCapabilities?.http
    ? [{ type: "http" as const, name: SERVER_NAME, url: door.url, headers }]
    : [];
  const setup: NewSessionRequest = { cwd: launch.cwd, mcpServers, _meta: launch.sessionMeta };
  const takesImages = can.promptCapabilities?.image === true;

  const sessionId = opening.turn.threadId;
  if (sessionId) {
    try {
      // Resuming spares the replay of the whole conversation.
      await agent.request(can.sessionCapabilities?.resume ? "session/resume" : "session/load", { ...setup, sessionId });
      return { sessionId, takesImages };
    } catch (error) {
      if (!(error instanceof RequestError) || error.code === AUTH_REQUIRED) throw error;
      if (opening.mustResume) {
        throw error.code === NOT_FOUND || /not found/i.test(detailOf(error))
          ? conversationMissing(name, detailOf(error))
          : error;
      }
    }
  }
  return { sessionId: (await agent.request("session/new", setup)).sessionId, takesImages };
}
