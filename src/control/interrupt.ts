import { HoldfastError } from "../domain/errors.js";
import { isSameRun, type Run, WAIT } from "../domain/execution.js";
import { recordAudit } from "../store/audit.js";
import { listOpenCalls } from "../store/calls.js";
import { type LockedExecution, toExecutionRef, writeExecution } from "../store/locked-execution.js";
import { wakeAgent } from "../store/phases.js";
import { checkOwnWork } from "./access.js";
import { operation } from "./control.js";
import { checkOpen, findCallId, findExecution, readExecution } from "./executions.js";

const INTERRUPTIBLE_TOOLS = ["execute", WAIT];

/** Stops the running command or cuts a `wait` short, and lets the execution go on. A background command must be named. */
export const interruptExecution = operation("submitter", async (control, caller, id: string, call?: string) => {
  const execution = await findExecution(control, caller, id);
  checkOwnWork(caller, [execution.submitter], "approver");
  const callId = call === undefined ? undefined : await findCallId(control, execution.id, call);
  await writeExecution(control.store, toExecutionRef(execution), async (locked) => {
    checkOpen(locked);
    const { orgId, id: executionId, interrupted } = locked.execution;
    const foreground = await listInterruptibleRuns(locked);
    const background = locked.execution.background.filter(({ end }) => !end);
    const running = [...foreground, ...background].map(({ callId, runNumber }) => ({ callId, runNumber }));
    const chosen = callId ? running.filter((run) => run.callId === callId) : foreground;
    if (chosen.length === 0) {
      const message = callId ? `${callId} is no command or wait that is running` : "No command or wait is running";
      throw new HoldfastError("conflict", `${message}, so nothing was interrupted; see \`holdfast status\`.`);
    }
    const fresh = chosen.filter((run) => !interrupted.some(isSameRun(run)));
    if (fresh.length === 0) return;
    locked.update({ interrupted: running.filter((run) => [...interrupted, ...fresh].some(isSameRun(run))) });
    const detail = { call_ids: fresh.map((run) => run.callId) };
    await recordAudit(locked, { orgId, executionId, actorName: caller.name, action: "interrupt", detail });
    locked.emit({ type: "notice", text: `Interrupted by ${caller.name}.` });
    if (fresh.some((run) => foreground.some(isSameRun(run)))) await wakeAgent(locked);
  });
  return readExecution(control, caller, execution.id);
});

async function listInterruptibleRuns(locked: LockedExecution): Promise<Run[]> {
  return (await listOpenCalls(locked, locked.execution.id))
    .filter(({ state, tool }) => state === "running" && INTERRUPTIBLE_TOOLS.includes(tool))
    .map(({ id, runNumber }) => ({ callId: id, runNumber }));
}
