import { HoldfastError } from "../domain/errors.js";
import type { Ending } from "../domain/execution.js";
import type { Json } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { argsToRun } from "../domain/records.js";
import type { HarnessAdapter, Turn } from "../harness/port.js";
import { findLastCompletedCall, listOpenCalls } from "../store/calls.js";
import { addNote, listUndeliveredNotes } from "../store/notes.js";
import type { Reader } from "../store/store.js";
import { SUBMIT_RESULT } from "../tools/tool.js";
import { type Attempt, MustEnd } from "./attempt.js";
import { end } from "./end.js";
import type { EngineParts } from "./engine-turn.js";
import { findPushFailure } from "./push-outcome.js";

const OUTPUT_REMINDER = `You have not handed over a valid result. Call ${SUBMIT_RESULT} now.`;

/** A failure of the engine that another turn may get past. */
export class PassingFailure extends HoldfastError {}

/** Runs the engine until it is suspended or the execution has completed. */
export async function runEngine(
  attempt: Attempt,
  adapter: HarnessAdapter,
  turn: Turn,
  parts: EngineParts,
): Promise<"suspended" | "ended"> {
  const { store, session, execution, signal, write } = attempt;
  const { mask, pipeline, setting } = parts;
  const offeredNotes = new Set<string>();
  // A message that arrives with the model's last words still gets an answer. Each is offered to the engine once.
  const hasNewNotes = async (reader: Reader): Promise<boolean> => {
    const before = offeredNotes.size;
    for (const { id } of await listUndeliveredNotes(reader, session.id, execution.id)) offeredNotes.add(id);
    return offeredNotes.size > before;
  };

  for (let reminders = 0; ; ) {
    const outcome = await adapter.runTurn(turn);
    if (outcome.kind === "failed") {
      const error = mask.json(outcome.error);
      attempt.stop(
        outcome.retryable ? new PassingFailure(error.code, error.message) : new MustEnd({ phase: "FAILED", error }),
      );
    }
    await pipeline.idle();
    signal.throwIfAborted();
    // An engine may talk on past a held call. The call still has to be decided.
    const stillOpen = (await listOpenCalls(store, execution.id)).some((call) => !call.inEngine);
    if (outcome.kind !== "completed" || stillOpen) return "suspended";
    if (await hasNewNotes(store)) continue;

    let ending: Ending = { phase: "COMPLETED", result: mask.text(outcome.text) };
    if (setting.input.outputSchema) {
      const output = await submittedOutput(store, execution.id);
      if (output === undefined) {
        if (reminders++ === LIMITS.executions.outputReminders) {
          throw new HoldfastError(
            "invalid_output",
            "The model gave no result that fits the output schema; simplify the schema or try another model.",
          );
        }
        await write((locked) =>
          addNote(locked, { sessionId: session.id, executionId: execution.id, text: OUTPUT_REMINDER }),
        );
        continue;
      }
      ending = { phase: "COMPLETED", result: JSON.stringify(output), output };
    }
    const { pushCommand } = setting.input;
    const error = pushCommand && (await findPushFailure(store, execution.id, pushCommand));
    if (error) ending = { phase: "FAILED", error: mask.json(error) };
    if (await end(attempt, ending, hasNewNotes)) return "ended";
  }
}

async function submittedOutput(reader: Reader, executionId: string): Promise<Json | undefined> {
  const call = await findLastCompletedCall(reader, executionId, SUBMIT_RESULT);
  return call && argsToRun(call).result;
}
