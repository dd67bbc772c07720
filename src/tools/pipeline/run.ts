// Runs cleared calls, and finds out what became of those that an earlier turn left running.

import { askedAfresh, ONE_PERSON } from "../../domain/approval.js";
import { failureOf } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { Mask } from "../../domain/mask.js";
import type { CallOutcome, CallRecord } from "../../domain/records.js";
import { headOf, shorten } from "../../domain/text.js";
import type { Policy } from "../../policy/index.js";
import { type Blobs, outputKeyOf } from "../../store/blobs.js";
import { noteFact, observed } from "../../telemetry/observer.js";
import type { Finished, RunContext, RunOutcome } from "../tool.js";
import { type Journal, toClearedCall } from "./journal.js";
import type { Examination } from "./verdict.js";

type Valid = Extract<Examination, { kind: "valid" }>;

export interface RunnerParts {
  journal: Journal;
  policy: Policy;
  mask: Mask;
  blobs: Blobs;
  hostId: string;
  signal: AbortSignal;
}

/** Each method returns the call as the journal then has it: settled, unknown, or still waiting to start. */
interface Runner {
  run(call: CallRecord, examined: Valid): Promise<CallRecord>;
  recover(call: CallRecord, examination: Examination): Promise<CallRecord>;
  record(call: CallRecord, outcome: RunOutcome): Promise<CallRecord>;
}

const observe = ({ tool, id }: CallRecord, work: () => Promise<CallRecord>): Promise<CallRecord> =>
  observed({ kind: "tool_run", tool, callId: id }, work);

export function createRunner(parts: RunnerParts): Runner {
  const { journal, policy, hostId, signal } = parts;

  const contextOf = (call: CallRecord): RunContext => ({
    signal,
    streamedOffset: call.streamedOffset,
    stream: (text, offset) => journal.stream(call, text, offset),
  });

  async function record(call: CallRecord, outcome: RunOutcome): Promise<CallRecord> {
    if (outcome.kind === "not_started") return journal.move(call, "unstart");
    if (outcome.kind === "finished") {
      if (outcome.failed) noteFact({ kind: "failure", code: "tool_failed" });
      return journal.move(call, outcome.failed ? "fail" : "complete", {
        outcome: await boundOutcome(call, outcome, parts),
      });
    }
    const explanation = `${outcome.explanation} It may or may not have had its effect.`;
    const terms = askedAfresh(call.hold?.terms ?? ONE_PERSON);
    const lost = await journal.move(call, "lose", { hold: { explanation, terms }, approvers: [] });
    noteFact({ kind: "unknown_outcome" });
    return lost;
  }

  /** Any other error leaves the call running in the journal, for the next turn to recover. */
  async function attempt(
    call: CallRecord,
    { implementation, parsed, effect }: Valid,
    method: "run" | "recover",
  ): Promise<CallRecord> {
    const cleared = toClearedCall(call, parsed);
    const outcome = await implementation[method](cleared, contextOf(call)).catch((error: unknown): RunOutcome => {
      const { code, message } = failureOf(error);
      if (code !== "invalid_arguments") throw error;
      return { kind: "finished", failed: true, text: message };
    });
    const repeatable = outcome.kind === "unknown" && policy.isRepeatable(effect);
    const recorded = await record(call, repeatable ? { kind: "not_started" } : outcome);
    await implementation.release?.(cleared);
    return recorded;
  }

  async function run(call: CallRecord, examined: Valid): Promise<CallRecord> {
    signal.throwIfAborted();
    let prepared: CallRecord["prepared"];
    try {
      prepared = (await examined.implementation.prepare?.(examined.parsed)) ?? null;
    } catch (error) {
      return journal.move(call, "refuse", { outcome: { text: parts.mask.text(failureOf(error).message) } });
    }
    const running = await journal.start(call, prepared);
    return running ? observe(call, () => attempt(running, examined, "run")) : call;
  }

  return {
    record,
    run,

    recover(call, examination) {
      if (call.hostId !== hostId) {
        return record(call, { kind: "unknown", explanation: "The call was under way on a host that has gone." });
      }
      if (examination.kind === "refuse") {
        return record(call, {
          kind: "unknown",
          explanation: "The call was under way, and its tool can no longer be asked.",
        });
      }
      return observe(call, () => attempt(call, examination, "recover"));
    },
  };
}

/** Room for the lines that say what was left out. */
const NOTICE_CHARS = 300;

/** The last stage: mask the result, and keep what is too long for the model where it can be paged. */
export async function boundOutcome(
  call: CallRecord,
  finished: Finished,
  { mask, blobs }: { mask: Mask; blobs: Blobs },
): Promise<CallOutcome> {
  const { exitCode, outputBytes, media } = finished;
  const text = mask.text(finished.text);
  if (text.length <= LIMITS.executions.resultChars) return { text, exitCode, outputBytes, media };

  // A tool that reports its output's size has kept that output itself.
  if (outputBytes === undefined)
    await blobs.put(outputKeyOf(call.sessionId, call.id), [headOf(text, LIMITS.executions.keptResultChars)]);
  const size = outputBytes ?? Buffer.byteLength(text);
  const pointer = `[The whole result is ${size} bytes. Page through it with read_output, call_id ${call.id}.]`;
  return {
    text: `${shorten(text, LIMITS.executions.resultChars - NOTICE_CHARS)}\n${pointer}`,
    exitCode,
    outputBytes: size,
    media,
  };
}
