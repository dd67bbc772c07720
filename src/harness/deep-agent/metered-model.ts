import type { ToolDefinition } from "@langchain/core/language_models/base";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import { interrupt } from "@langchain/langgraph";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import { computeDigest } from "../../domain/ids.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { openModel } from "../../models/model.js";
import { formatModelId } from "../../models/spec.js";
import type { AgentScope } from "./conversation.js";
import type { GraphContext } from "./graph-context.js";

export type MeteredModel = Awaited<ReturnType<typeof openMeteredModel>>;

/** A model whose every request the turn permits and counts. It serves one agent, one request at a time. */
export async function openMeteredModel(
  { turn, models, work, checkpoints, retries }: GraphContext,
  { parentCallId }: AgentScope,
  wanted: Pick<AgentDefinition, "model" | "effort">,
) {
  let streaming: { replyId: string; attempt: number } | undefined;
  const spec = models.choose(wanted.model);
  const model = await openModel({
    ...models,
    spec,
    effort: wanted.effort,
    signal: work.signal,
    hooks: {
      onText(text) {
        if (!streaming) return;
        // Text that starts again, after a retry or a crash, is a new message to whoever watches.
        const message_id = `msg_${computeDigest({ ...streaming, lease: turn.lease }).slice(0, 20)}`;
        turn.emit({ type: "text.delta", message_id, text, ...(parentCallId && { parent_call_id: parentCallId }) });
      },
      onRetry({ reason, waitMs }) {
        if (streaming) streaming.attempt++;
        turn.emit({ type: "model.retrying", reason, wait_ms: Math.round(waitMs) });
      },
      // Otherwise the next turn would replay the execution, and make all of its requests again.
      ...(checkpoints.lasting && {
        onLongWait(retry) {
          retries.push(retry);
          interrupt("step");
        },
      }),
      countEarlierAttempts: () => turn.earlierAttempts,
      onNotice: (text) => turn.emit({ type: "notice", text }),
      onUsage: (usage) =>
        turn.recordUsage(
          streaming && !parentCallId ? { ...usage, context: { model: formatModelId(spec), windowTokens } } : usage,
        ),
    },
  });

  const windowTokens: number = model.windowTokens ?? LIMITS.builtInEngine.defaultWindowTokens;

  async function beginStep(): Promise<void> {
    if ((await turn.beginStep()) === "suspended") interrupt("step");
  }

  return {
    windowTokens,
    /** Asks for the reply with this id, and streams its text to the person. */
    async reply(messages: BaseMessage[], tools: ToolDefinition[], replyId: string): Promise<AIMessage> {
      await beginStep();
      streaming = { replyId, attempt: 0 };
      return model.reply(
        messages,
        tools.map(({ function: tool }) => ({ ...tool, parameters: tool.parameters as JsonObject })),
      );
    },
    /** Asks for text that only the engine reads. */
    async replyUnstreamed(messages: BaseMessage[]): Promise<AIMessage> {
      await beginStep();
      streaming = undefined;
      return model.reply(messages);
    },
  };
}
