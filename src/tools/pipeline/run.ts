// The last stages of the pipeline: run a cleared call, bound its result, and journal the outcome.
// Each exported function returns the call as the journal then has it: settled, unknown, waiting, or still to start.
import { askedAfresh, ONE_PERSON } from "../../domain/approval.js";
import { toFailure } from "../../domain/errors.js";
import type { Run } from "../../domain/execution.js";
import { LIMITS } from "../../domain/limits.js";
import type { Mask } from "../../domain/mask.js";
import type { CallOutcome, CallRecord } from "../../domain/records.js";
import { firstChars, shorten } from "../../domain/text.js";
import type { Policy } from "../../policy/policy.js";
import { type Blobs, outputBlobKey } from "../../store/blobs/blobs.js";
import { noteFact, observed } from "../../telemetry/observer.js";
import { type Finished, failedResult, type RunOutcome } from "../tool.js";
import { type Journal, toClearedCall } from "./journal.js";
import type { Examination, ValidCall } from "./verdict.js";

/** Room for the lines that say what was left out. */
const NOTICE_CHARS = 300;

export interface RunnerContext {
  journal: Journal;
  policy: Policy;
  mask: Mask;
  blobs: Blobs;
  hostId: string;
  signal: AbortSignal;
  isInterrupted(run: Run): boolean;
}

export async function runCall(context: RunnerContext, call: CallRecord, examined: ValidCall): Promise<CallRecord> {
  const { journal, mask, signal } = context;
  signal.throwIfAborted();
  let prepared: CallRecord["prepared"];
  try {
    prepared = (await examined.tool.prepare?.(examined.parsed)) ?? null;
  } catch (error) {
    return journal.move(call, "refuse", { outcome: { text: mask.text(toFailure(error).message) } });
  }
  const running = await journal.start(call, prepared);
  return running ? invokeTool(context, running, examined, "run") : call;
}

/** Finds out what became of a call that an earlier turn left running. Never starts it. */
export function recoverCall(context: RunnerContext, call: CallRecord, examination: Examination): Promise<CallRecord> {
  const lose = (explanation: string) => recordOutcome(context, call, { kind: "unknown", explanation });
  const isOnNoHost = examination.kind === "valid" && examination.tool.traits?.suspends;
  if (call.hostId !== context.hostId && !isOnNoHost) return lose("The call was under way on a host that has gone.");
  if (examination.kind === "refuse") return lose("The call was under way, and its tool can no longer be asked.");
  return invokeTool(context, call, examination, "recover");
}

/** The only place where a tool is handed a call. */
function invokeTool(
  context: RunnerContext,
  call: CallRecord,
  { tool, parsed, effect }: ValidCall,
  method: "run" | "recover",
): Promise<CallRecord> {
  const { journal, policy, signal } = context;
  return observed({ kind: "tool_run", tool: call.tool, callId: call.id }, async () => {
    const cleared = toClearedCall(call, parsed);
    const outcome = await tool[method](cleared, {
      signal,
      streamedOffset: call.streamedOffset,
      stream: (text, offset) => journal.stream(call, text, offset),
      isInterrupted: () => context.isInterrupted({ callId: call.id, runNumber: call.runNumber }),
    }).catch((error: unknown) => {
      const { code, message } = toFailure(error);
      // Any other error leaves the call running in the journal, for the next turn to recover.
      if (code !== "invalid_arguments") throw error;
      return failedResult(message);
    });
    const repeatable = outcome.kind === "unknown" && policy.isRepeatable(effect);
    const recorded = await recordOutcome(context, call, repeatable ? { kind: "not_started" } : outcome);
    await tool.release?.(cleared);
    return recorded;
  });
}

export async function recordOutcome(
  context: RunnerContext,
  call: CallRecord,
  outcome: RunOutcome,
): Promise<CallRecord> {
  const { journal } = context;
  if (outcome.kind === "waiting") return call;
  if (outcome.kind === "not_started") return journal.move(call, "unstart");
  if (outcome.kind === "finished") {
    if (outcome.failed) noteFact({ kind: "failure", code: "tool_failed" });
    const bounded = await boundOutcome(context, call, outcome);
    return journal.move(
      call,
      outcome.failed ? "fail" : "complete",
      { outcome: { ...bounded, background: outcome.background } },
      outcome.record,
    );
  }
  const explanation = `${outcome.explanation} It may or may not have had its effect.`;
  const terms = askedAfresh(call.hold?.terms ?? ONE_PERSON);
  const lost = await journal.move(call, "lose", { hold: { explanation, terms }, approvers: [] });
  noteFact({ kind: "unknown_outcome" });
  return lost;
}

/** Masks the result, and keeps what is too long for the model where it can be paged. */
async function boundOutcome({ mask, blobs }: RunnerContext, call: CallRecord, result: Finished): Promise<CallOutcome> {
  const { resultChars, keptResultChars } = LIMITS.executions;
  const { exitCode, outputBytes, media } = result;
  const text = mask.text(result.text);
  if (text.length <= resultChars) return { text, exitCode, outputBytes, media };

  // A tool that reports its output's size has kept that output itself.
  if (outputBytes === undefined)
    await blobs.put(outputBlobKey(call.sessionId, call.id), [firstChars(text, keptResultChars)]);
  const size = outputBytes ?? Buffer.byteLength(text);
  const pointer = `[The whole result is ${size} bytes. Page through it with read_output, call_id ${call.id}.]`;
  return { text: `${shorten(text, resultChars - NOTICE_CHARS)}\n${pointer}`, exitCode, outputBytes: size, media };
}
