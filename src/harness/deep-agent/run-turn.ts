import { AIMessage, type BaseMessage, type ContentBlock, HumanMessage } from "@langchain/core/messages";
import { isInterrupted } from "@langchain/langgraph";
import type { RunnerConfig } from "../../config/runner-config.js";
import { type ErrorCode, toFailure } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { readAttachment } from "../attachments.js";
import type { Turn, TurnAttachment, TurnOutcome } from "../port.js";
import { loadTurnModels } from "../turn-models.js";
import { openCheckpoints } from "./checkpoints/open.js";
import { danglingCalls, findFinalAnswer, mediaBlock, resultMessage } from "./conversation.js";
import { createMainGraph, GRAPH_OPTIONS } from "./graph.js";
import { type GraphContext, WorkInFlight } from "./graph-context.js";
import { unreadNotes } from "./step.js";
import { withoutTracing } from "./tracing.js";

/** Failures that another turn may get past. The model client has already spent its own retries. */
const RETRYABLE_CODES = new Set<ErrorCode>(["store_busy", "lease_lost", "internal"]);

export async function runTurn(turn: Turn, config: RunnerConfig): Promise<TurnOutcome> {
  try {
    const models = await loadTurnModels(turn, config);
    const checkpoints = await openCheckpoints(config.checkpointerType, turn);
    const work = new WorkInFlight(turn.signal);
    try {
      const outcome = await withoutTracing(() => runGraph({ turn, models, checkpoints, work, retries: [] }));
      await checkpoints.record();
      return outcome;
    } catch (error) {
      await work.stop();
      // The first error is the one to report. If this fails too, the record stays at an earlier checkpoint.
      await checkpoints.record().catch(() => {});
      throw error;
    } finally {
      await work.stop();
      await checkpoints.close();
    }
  } catch (error) {
    return turn.signal.aborted ? { kind: "suspended" } : toFailedOutcome(turn, error);
  }
}

/** Runs the graph from wherever the stored conversation stands, until it ends or is interrupted. */
async function runGraph(context: GraphContext): Promise<TurnOutcome> {
  const { turn, checkpoints } = context;
  const graph = await createMainGraph(context);
  const thread = { configurable: { thread_id: turn.threadId } };
  // Naming the checkpoint leaves out the writes of its unfinished step, which a new message would discard.
  const latest = await checkpoints.saver.getTuple(thread);
  const stored: BaseMessage[] = latest ? ((await graph.getState(latest.config)).values.messages ?? []) : [];

  let input: { messages: BaseMessage[] } | null = null;
  if (stored.some(({ id }) => id === turn.executionId)) {
    const text = findFinalAnswer(stored);
    if (text !== undefined) {
      input = { messages: await unreadNotes(context, stored) };
      if (input.messages.length === 0) return { kind: "completed", text };
    }
  } else {
    input = { messages: await openingMessages(turn, stored) };
  }

  const state = await graph.invoke(input, { ...thread, ...GRAPH_OPTIONS });
  if (isInterrupted(state)) {
    const [retry] = context.retries.toSorted((a, b) => b.afterMs - a.afterMs);
    return { kind: "suspended", ...(retry && { retry }) };
  }
  const text = findFinalAnswer(state.messages);
  if (text === undefined) throw new Error("The agent stopped without an answer.");
  await unreadNotes(context, state.messages, true);
  return { kind: "completed", text };
}

function toFailedOutcome(turn: Turn, error: unknown): TurnOutcome {
  const failure = toFailure(error instanceof AggregateError ? error.errors[0] : error);
  const retryable = RETRYABLE_CODES.has(failure.code);
  if (failure.code !== "internal") return { kind: "failed", error: failure, retryable };
  turn.log.error({ err: error }, "engine.failed");
  const message = `The engine failed: ${failure.message}`;
  return { kind: "failed", error: { code: "engine_failed", message }, retryable };
}

const STOPPED = "[The request above was stopped before it was finished. Take it up again only if you are asked to.]";
const NO_RESULT = "The work was stopped, and no result of this call is on record. Check before you rely on it.";

/** The messages that begin an execution: whatever makes the conversation so far whole, then the user's. */
async function openingMessages(turn: Turn, stored: readonly BaseMessage[]): Promise<BaseMessage[]> {
  const before = stored.length === 0 ? await earlierExchanges(turn) : await closingMessages(turn, stored);
  return [...before, await userMessage(turn)];
}

/** Where no conversation is stored, the session's requests and answers stand in for it. */
async function earlierExchanges(turn: Turn): Promise<BaseMessage[]> {
  return (await turn.history()).flatMap(({ message, result }, index) =>
    result === null
      ? []
      : [
          new HumanMessage({ id: `request:${index}`, content: message }),
          new AIMessage({ id: `answer:${index}`, content: result }),
        ],
  );
}

async function closingMessages(turn: Turn, stored: readonly BaseMessage[]): Promise<BaseMessage[]> {
  if (findFinalAnswer(stored) !== undefined) return [];
  const results = await Promise.all(
    danglingCalls(stored).map(async (call) =>
      resultMessage(call, (await turn.recall(call.request)) ?? { text: NO_RESULT, isError: true }),
    ),
  );
  return [...results, new HumanMessage({ id: `stopped:${turn.executionId}`, content: STOPPED })];
}

async function userMessage({ executionId: id, message, attachments }: Turn): Promise<HumanMessage> {
  if (attachments.length === 0) return new HumanMessage({ id, content: message });
  const attached = await Promise.all(attachments.map(attachmentBlocks));
  return new HumanMessage({ id, content: [{ type: "text", text: message }, ...attached.flat()] });
}

async function attachmentBlocks(attachment: TurnAttachment): Promise<ContentBlock[]> {
  const { text, media } = await readAttachment(attachment, { maxPdfBytes: LIMITS.builtInEngine.pdfBytes });
  return [{ type: "text", text }, ...(media ? [mediaBlock(media, attachment.name)] : [])];
}
