// Cursor as an outside engine. Its loop runs in Cursor's service, and calls our tools in this process.
import type { InteractionUpdate, Run, SDKAgent } from "@cursor/sdk";
import type { RunnerConfig } from "../../config/runner-config.js";
import { atMost } from "../../domain/deadline.js";
import { HoldfastError } from "../../domain/errors.js";
import { gateUnverified, type Opening, type OutsideEngine, type Prompt, type PromptEnd } from "../outside/engine.js";
import type { Turn } from "../port.js";
import { createBilling } from "./billing.js";
import { faultOf, faultOfRun } from "./faults.js";
import { optionsOf, ungatedIn } from "./options.js";

export type CursorSdk = typeof import("@cursor/sdk");

const RELEASE_MS = 3000;

export function cursorEngineOf(sdk: CursorSdk, config: RunnerConfig, turn: Turn): OutsideEngine {
  if (config.proxyEndpoint) {
    const message =
      "Cursor cannot be routed through proxyEndpoint, and would go around it; run it on a worker without one.";
    throw new HoldfastError("invalid_config", message);
  }
  const apiKey = (turn.providers.CURSOR_API_KEY ?? config.cursorApiKey)?.trim();
  if (!apiKey) throw new HoldfastError("missing_key", "The cursor harness needs a key; set CURSOR_API_KEY.");
  const model =
    turn.agent.model ?? [turn.providers.HOLDFAST_MODEL, config.primaryModel].find((id) => /^cursor:/i.test(id ?? ""));
  const explain = (error: unknown): never => {
    throw faultOf(sdk, error);
  };

  async function agentOf(opening: Opening, key: string): Promise<SDKAgent> {
    const options = optionsOf(sdk, opening, key, model);
    try {
      if (turn.threadId) return await sdk.Agent.resume(turn.threadId, options);
    } catch (error) {
      if (opening.mustResume || !(error instanceof sdk.AgentNotFoundError)) throw error;
    }
    return sdk.Agent.create(options);
  }

  return {
    name: "Cursor",
    // Its `systemPrompt` is enabled only for some accounts.
    takesInstructions: false,
    reportsSteps: true,
    async open(opening) {
      const agent = await agentOf(opening, apiKey).catch(explain);
      opening.defer(() => atMost(RELEASE_MS, agent[Symbol.asyncDispose]()));
      return { id: agent.agentId, prompt: (prompt) => runPrompt(agent, opening, prompt).catch(explain) };
    },
  };
}

async function runPrompt(agent: SDKAgent, opening: Opening, { text, images }: Prompt): Promise<PromptEnd> {
  const { turn, exchange } = opening;
  const bill = createBilling(agent, opening);
  let billing: Promise<unknown> = Promise.resolve();
  // A request that was paid for counts, however the prompt ends.
  opening.defer(async () => void (await billing));

  async function onUpdate(update: InteractionUpdate): Promise<void> {
    exchange.touch();
    if (exchange.signal.aborted) return;
    if (update.type === "text-delta") exchange.say(update.text);
    else if (update.type === "model-call-completed") billing = bill(update.usage).catch(exchange.fail);
    else if (update.type === "shell-output-delta") exchange.fail(gateUnverified("Cursor", "used a shell of its own"));
    else if (update.type === "step-started") await exchange.stepped();
    else if (update.type === "tool-call-completed" && update.toolCall.type === "updateTodos") {
      const todos = update.toolCall.args.todos.flatMap(({ content, status }) =>
        status === "cancelled"
          ? []
          : [{ content, status: status === "inProgress" ? ("in_progress" as const) : status }],
      );
      turn.emit({ type: "todos.updated", todos });
    }
  }

  const run: Run = await agent.send(
    { text, images: images.map(({ mediaType, base64 }) => ({ mimeType: mediaType, data: base64 })) },
    // A run that the store shows as active belongs to an attempt that has lost its lease.
    { onDelta: ({ update }) => onUpdate(update), local: { force: true } },
  );
  const cancel = async (): Promise<void> => {
    if (run.status === "running") await atMost(RELEASE_MS, run.cancel());
  };
  opening.defer(cancel);
  if (exchange.stopping.aborted) void cancel();
  exchange.stopping.addEventListener("abort", cancel);

  const ours = turn.tools.map(({ name }) => name);
  for await (const message of run.stream()) {
    exchange.touch();
    const finding = ungatedIn(message, ours);
    if (finding) exchange.fail(gateUnverified("Cursor", finding));
  }
  const { status, error } = await run.wait();
  await billing;
  if (status === "error") throw faultOfRun(error);
  // Nothing says what Cursor keeps of a cancelled run.
  return status === "finished" ? "finished" : "dropped";
}
