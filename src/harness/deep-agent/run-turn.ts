import type { BaseMessage } from "@langchain/core/messages";
import { isInterrupted } from "@langchain/langgraph";
import { loadOperatorFile } from "../../config/operator-file.js";
import type { RunnerConfig } from "../../config/runner-config.js";
import { type ErrorCode, failureOf } from "../../domain/errors.js";
import { loadPrices } from "../../models/prices.js";
import { withoutTracing } from "../../models/tracing.js";
import type { Turn, TurnOutcome } from "../port.js";
import { GRAPH_OPTIONS, mainGraph } from "./agents.js";
import { openCheckpoints } from "./checkpoints.js";
import { answerOf } from "./conversation.js";
import { unreadNotes } from "./notes.js";
import { openingMessages } from "./opening.js";
import { type Run, WorkInFlight } from "./run.js";

/** Failures that another turn may not meet. The model client has already spent its own retries. */
const PASSING_FAULTS = new Set<ErrorCode>(["store_busy", "lease_lost", "internal"]);

export async function runTurn(turn: Turn, config: RunnerConfig): Promise<TurnOutcome> {
  try {
    const [modelConfig, prices] = await Promise.all([loadOperatorFile(config.home), loadPrices(config.home)]);
    const checkpoints = await openCheckpoints(config.checkpointerType, turn);
    const work = new WorkInFlight(turn.signal);
    try {
      const outcome = await withoutTracing(() => advance({ turn, config, modelConfig, prices, checkpoints, work }));
      await checkpoints.record();
      return outcome;
    } catch (error) {
      await work.stop();
      // The first fault is the one to report. If this fails too, the record stays at an earlier checkpoint.
      await checkpoints.record().catch(() => {});
      throw error;
    } finally {
      await work.stop();
      await checkpoints.close();
    }
  } catch (error) {
    return turn.signal.aborted ? { kind: "suspended" } : failed(turn, error);
  }
}

/** Runs the graph from wherever the stored conversation stands, until it ends or is interrupted. */
async function advance(run: Run): Promise<TurnOutcome> {
  const { turn, checkpoints } = run;
  const graph = await mainGraph(run);
  const thread = { configurable: { thread_id: turn.threadId } };
  // Naming the checkpoint leaves out the writes of its unfinished step, which a new message would discard.
  const latest = await checkpoints.saver.getTuple(thread);
  const stored: BaseMessage[] = latest ? ((await graph.getState(latest.config)).values.messages ?? []) : [];

  let input: { messages: BaseMessage[] } | null = null;
  if (stored.some(({ id }) => id === turn.executionId)) {
    const text = answerOf(stored);
    if (text !== undefined) {
      input = { messages: await unreadNotes(run, stored) };
      if (input.messages.length === 0) return { kind: "completed", text };
    }
  } else {
    input = { messages: await openingMessages(turn, stored) };
  }

  const state = await graph.invoke(input, { ...thread, ...GRAPH_OPTIONS });
  if (isInterrupted(state)) return { kind: "suspended" };
  const text = answerOf(state.messages);
  if (text === undefined) throw new Error("The agent stopped without an answer.");
  await unreadNotes(run, state.messages, true);
  return { kind: "completed", text };
}

function failed(turn: Turn, error: unknown): TurnOutcome {
  const failure = failureOf(error instanceof AggregateError ? error.errors[0] : error);
  const retryable = PASSING_FAULTS.has(failure.code);
  if (failure.code !== "internal") return { kind: "failed", error: failure, retryable };
  turn.log.error({ err: error }, "engine.failed");
  return {
    kind: "failed",
    error: { code: "engine_failed", message: `The engine failed: ${failure.message}` },
    retryable,
  };
}
