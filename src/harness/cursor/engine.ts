// Cursor as an external engine. Its loop runs in Cursor's service, and calls our tools in this process.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { RunnerConfig } from "../../config/runner-config.js";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { firstChars } from "../../domain/text.js";
import { waitAtMost, withTimeout } from "../../domain/time.js";
import type { TokenCounts } from "../../models/prices.js";
import type { ToolSpec } from "../../tools/tool.js";
import type { EngineContext, ExternalEngine, Prompt, PromptEnd } from "../external/engine.js";
import { conversationMissing, gateUnverified, RetryableEngineError } from "../external/errors.js";
import type { Turn } from "../port.js";
import {
  type Agent,
  type AgentOptions,
  type CursorSdk,
  type CustomTool,
  is,
  type RunError,
  type Tagged,
} from "./sdk.js";

const DEFAULT_MODEL = "composer-2.5";
const RELEASE_MS = 3000;

export function createCursorEngine(sdk: CursorSdk, config: RunnerConfig, turn: Turn): ExternalEngine {
  if (config.proxyEndpoint) {
    const message =
      "Cursor cannot be routed through proxyEndpoint, and would go around it; run it on a worker without one.";
    throw new HoldfastError("invalid_config", message);
  }
  const apiKey = (turn.providers.CURSOR_API_KEY ?? config.cursorApiKey)?.trim();
  if (!apiKey) throw new HoldfastError("missing_key", "The cursor harness needs a key; set CURSOR_API_KEY.");
  const model =
    turn.agent.model ?? [turn.providers.HOLDFAST_MODEL, config.primaryModel].find((id) => /^cursor:/i.test(id ?? ""));
  const modelId = model?.replace(/^cursor:/i, "").trim() || DEFAULT_MODEL;
  const throwTranslated = (error: unknown): never => {
    throw translateSdkError(sdk, error);
  };

  async function openAgent(context: EngineContext): Promise<Agent> {
    const options = { apiKey, model: { id: modelId }, ...buildAgentOptions(sdk, context) };
    try {
      if (turn.threadId) return await sdk.Agent.resume(turn.threadId, options);
    } catch (error) {
      if (context.mustResume || !(error instanceof sdk.AgentNotFoundError)) throw error;
    }
    return sdk.Agent.create(options);
  }

  return {
    name: "Cursor",
    // Its `systemPrompt` is enabled only for some accounts.
    takesInstructions: false,
    reportsSteps: true,
    async open(context) {
      const agent = await openAgent(context).catch(throwTranslated);
      context.defer(() => waitAtMost(RELEASE_MS, agent[Symbol.asyncDispose]()));
      return { id: agent.agentId, prompt: (prompt) => runPrompt(agent, context, prompt).catch(throwTranslated) };
    },
  };
}

async function runPrompt(agent: Agent, context: EngineContext, { text, images }: Prompt): Promise<PromptEnd> {
  const { turn, exchange } = context;
  let billing = Promise.resolve();
  // A request that was paid for counts, however the prompt ends.
  context.defer(() => billing);

  async function onUpdate(update: Tagged): Promise<void> {
    exchange.touch();
    if (exchange.signal.aborted) return;
    if (is(update, "text-delta")) exchange.addText(update.text);
    else if (is(update, "model-call-completed"))
      billing = billing.then(() => recordUsage(agent, context, update.usage)).catch(exchange.fail);
    else if (is(update, "shell-output-delta")) exchange.fail(gateUnverified("Cursor", "used a shell of its own"));
    else if (is(update, "step-started")) await exchange.reportStep();
    else if (is(update, "tool-call-completed") && is(update.toolCall, "updateTodos")) {
      const todos = update.toolCall.args.todos.flatMap(({ content, status }) =>
        status === "cancelled"
          ? []
          : [{ content, status: status === "inProgress" ? ("in_progress" as const) : status }],
      );
      turn.emit({ type: "todos.updated", todos });
    }
  }

  const run = await agent.send(
    { text, images: images.map(({ mediaType, base64 }) => ({ mimeType: mediaType, data: base64 })) },
    // A run that the store shows as active belongs to an attempt that has lost its lease.
    { onDelta: ({ update }) => onUpdate(update), local: { force: true } },
  );
  const cancel = async (): Promise<void> => {
    if (run.status === "running") await waitAtMost(RELEASE_MS, run.cancel());
  };
  context.defer(cancel);
  if (exchange.stopping.aborted) void cancel();
  exchange.stopping.addEventListener("abort", cancel);

  const ours = turn.tools.map(({ name }) => name);
  for await (const message of run.stream()) {
    exchange.touch();
    const finding = findUngatedTool(message, ours);
    if (finding) exchange.fail(gateUnverified("Cursor", finding));
  }
  const { status, error } = await run.wait();
  await billing;
  if (status === "error") throw translateRunError(error);
  // Nothing says what Cursor keeps of a cancelled run.
  return status === "finished" ? "finished" : "dropped";
}

/** Our tools ride on `mcp`. `read` sees only an empty tree, and the long results that Cursor sets aside in memory. */
const OWN_TOOLS = ["mcp", "read", "updateTodos", "readTodos"];

const UNGATED =
  /shell|terminal|^task|subagent|^(edit|write|delete|applyAgentDiff|web_?(fetch|search))(_?tool_?call)?$/i;

/** Cursor stores none of this with the agent, so a resume passes all of it again. */
function buildAgentOptions(sdk: CursorSdk, context: EngineContext): AgentOptions {
  return {
    // Cursor's service enforces these two.
    tools: OWN_TOOLS,
    disallowedTools: ["shell", "task"],
    local: {
      // This holds on our side: with it, the SDK has no shell to run, no hooks, and no way to the disk.
      fs: sdk.emptyFs(),
      cwd: context.emptyDir,
      settingSources: [],
      store: new sdk.JsonlLocalAgentStore(context.stateDir),
      customTools: Object.fromEntries(context.turn.tools.map((tool) => [tool.name, toCustomTool(tool, context)])),
      onConnectionStateChange: context.exchange.touch,
    },
  };
}

function toCustomTool({ name, description, inputSchema }: ToolSpec, { exchange }: EngineContext): CustomTool {
  return {
    description,
    inputSchema,
    async execute(args, { toolCallId }) {
      const { text, isError, media = [] } = await exchange.call({ tool: name, args, id: toolCallId });
      const images = media
        .filter(({ mediaType }) => mediaType.startsWith("image/"))
        .map(({ mediaType, base64 }) => ({ type: "image" as const, mimeType: mediaType, data: base64 }));
      return { isError, content: [{ type: "text", text }, ...images] };
    },
  };
}

/** What shows, in one message of a run, that Cursor has a tool that it was told to give up. */
function findUngatedTool(message: Tagged, ours: readonly string[]): string | undefined {
  const isUngated = (tool: string): boolean => UNGATED.test(tool) && !ours.includes(tool);
  if (is(message, "tool_call") && isUngated(message.name)) return `used a tool of its own (${message.name})`;
  const listed = is(message, "system") ? (message.tools ?? []).filter(isUngated) : [];
  return listed.length > 0 ? `reported tools of its own (${listed.join(", ")})` : undefined;
}

const USAGE_TIMEOUT_MS = 3000;

/**
 * Records a model request's tokens. Cursor reports cost as a total for the agent, and late, so each request is
 * charged whatever has been billed since the last look, in this turn or an earlier one.
 */
async function recordUsage(agent: Agent, { turn, stateDir }: EngineContext, tokens: TokenCounts): Promise<void> {
  const file = join(stateDir, "billed-cents");
  const cents = (await withTimeout(USAGE_TIMEOUT_MS, agent.getUsage()).catch(() => undefined))?.cost?.chargedCents;
  const counted = Number(await readFile(file, "utf8").catch(() => "0")) || 0;
  const costUsd = cents === undefined ? undefined : Math.max(0, cents - counted) / 100;
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = tokens;
  await turn.recordUsage({ inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, costUsd });
  if (cents !== undefined && cents > counted) await writeFile(file, `${cents}`);
}

const formatDetail = (text: string): string => firstChars(text.replace(/\s+/g, " ").trim(), 500).replace(/\.$/, "");

const BAD_KEY = /(invalid|bad) (user )?api key/i;

const refusedKey = (detail: string) =>
  new HoldfastError("model_auth", `Cursor refused the key (${detail}); check CURSOR_API_KEY.`);
const refusedRequest = (detail: string) =>
  new HoldfastError(
    "model_rejected",
    `Cursor refused the request (${detail}); check the model's name and the account's limits.`,
  );
const unavailable = (detail: string, retryAfterMs?: number) =>
  new RetryableEngineError("model_unavailable", `Cursor did not answer: ${detail}.`, retryAfterMs);

function translateSdkError(sdk: CursorSdk, error: unknown): HoldfastError {
  if (error instanceof HoldfastError) return error;
  const detail = formatDetail(errorMessage(error));
  if (!(error instanceof sdk.CursorSdkError))
    return new RetryableEngineError("engine_failed", `Cursor's SDK failed: ${detail}.`);
  const { isRetryable, retryAfterMs } = error;
  if (error instanceof sdk.AuthenticationError || BAD_KEY.test(detail)) return refusedKey(detail);
  if (error instanceof sdk.AgentNotFoundError) return conversationMissing("Cursor", detail);
  return isRetryable || error instanceof sdk.NetworkError ? unavailable(detail, retryAfterMs) : refusedRequest(detail);
}

/** A failed run does not say whether a retry could help, so all but plain refusals are retried. */
function translateRunError(error: RunError | undefined): HoldfastError {
  const detail = formatDetail(error?.message ?? "the run failed");
  const code = error?.code ?? "";
  if (/unauthenticated|unauthorized|api_key|not_logged_in/i.test(code) || BAD_KEY.test(detail))
    return refusedKey(detail);
  return /invalid_argument|permission_denied|bad_model|usage_limit/i.test(code)
    ? refusedRequest(detail)
    : unavailable(detail);
}
