import { HoldfastError } from "../domain/errors.js";
import { hasEnded } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import type { Actor } from "../domain/records.js";
import { shorten } from "../domain/text.js";
import { loadMask } from "../store/agents.js";
import { cancelPendingApprovals } from "../store/approvals.js";
import { type LockedExecution, toExecutionRef, writeExecution } from "../store/locked-execution.js";
import { addNote } from "../store/notes.js";
import { enqueueSignal } from "../store/outbox.js";
import { recordEnding, settlePhase } from "../store/phases.js";
import type { Control } from "./control.js";
import { findExecution } from "./reads.js";

export type Command = "pause" | "resume" | "cancel";

/** Records the request. A turn that is under way acts on it; an execution at rest changes phase here. */
export async function command(control: Control, actor: Actor, executionId: string, name: Command): Promise<void> {
  const execution = await findExecution(control, actor, executionId);
  await writeExecution(control.store, toExecutionRef(execution), async (locked) => {
    const { phase, requested, startedAt } = locked.execution;
    if (name === "cancel" && (phase === "CANCELLED" || requested === "cancel")) return;
    checkOpen(locked);
    locked.update({ requested: name === "resume" ? null : name, movedAt: locked.now });
    if (name !== "cancel") await settlePhase(locked);
    else if (startedAt === null) await recordEnding(locked, { phase: "CANCELLED" });
    else await cancelPendingApprovals(locked);
    await enqueueSignal(locked, name);
  });
}

/** Gives the model a message to read at its next step. It answers no offer: a message is never consent. */
export async function steer(control: Control, actor: Actor, executionId: string, message: string): Promise<void> {
  const { store } = control;
  const execution = await findExecution(control, actor, executionId);
  const text = (await loadMask(store, execution)).text(message);
  await writeExecution(store, toExecutionRef(execution), async (locked) => {
    checkOpen(locked);
    await addNote(locked, { ...toExecutionRef(execution), text, steering: true });
    locked.emit({ type: "user.message", text: shorten(text, LIMITS.executions.echoedMessageChars), by: actor.name });
  });
}

function checkOpen({ execution: { id, sessionId, phase, requested } }: LockedExecution): void {
  if (!hasEnded(phase) && requested !== "cancel") return;
  const state = hasEnded(phase) ? `has ended as ${phase}` : "is being cancelled";
  throw new HoldfastError(
    "execution_ended",
    `Execution ${id} ${state}; go on with \`holdfast run --session ${sessionId}\`.`,
  );
}
