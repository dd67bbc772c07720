// Turns a schedule that is due into an execution. Any number of control planes may do this at once.

import type { Schedule } from "../api/schedules.js";
import { type ErrorCode, HoldfastError, toFailure } from "../domain/errors.js";
import { awaitsPerson, type ExecutionRecord } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import type { Logger } from "../domain/logger.js";
import { findStoredAgent } from "../store/agents.js";
import type { ScheduleRecord } from "../store/records.js";
import { insertScheduledRun, listDueSchedules, listOpenRunsBefore, settleDueRun } from "../store/schedules.js";
import { checkRequest } from "./access.js";
import { type Control, checkRole } from "./control.js";
import { commandExecution } from "./executions.js";
import { submit } from "./submit.js";
import { loadCurrentCaller } from "./tokens.js";

/** These say nothing about the schedule, so its run stays due. */
const RETRYABLE_CODES: ErrorCode[] = ["internal", "store_busy", "disk_full", "execution_ended"];

export async function startDueRuns(control: Control, log: Logger): Promise<void> {
  const { store } = control;
  for (const schedule of await listDueSchedules(store)) {
    await startRun(control, schedule, log).catch(async (cause: unknown) => {
      const error = toFailure(cause);
      const stands =
        RETRYABLE_CODES.includes(error.code) ||
        (await store.write((tx) => settleDueRun(tx, schedule, "failed", error)));
      if (stands) log.warn({ schedule_id: schedule.id, error }, "schedule.failed");
    });
  }
}

async function startRun(control: Control, schedule: ScheduleRecord, log: Logger): Promise<void> {
  const { store } = control;
  const { id, orgId, dueAt, payload, submitter } = schedule;
  if (dueAt === null || payload === null) return;
  // Revoking someone's tokens must also stop what they left behind.
  const caller = await loadCurrentCaller(control, orgId, submitter);
  // A name here is an agent's, even if an instance has since been given the same.
  const named =
    typeof payload.agent === "string" ? await findStoredAgent(store, orgId, { name: payload.agent }) : undefined;
  const request = {
    ...payload,
    agent: named?.id ?? payload.agent,
    environment: store.vault.decrypt(schedule.sealedEnvironment, id),
  };
  checkRole(caller, "submitter");
  checkRequest(caller, request);

  const open = await listOpenRunsBefore(store, id, dueAt);
  const verdict = overlapVerdict(schedule.overlap, open);
  if (verdict === "skip") await store.write((tx) => settleDueRun(tx, schedule, "skipped"));
  if (verdict === "cancel_earlier") {
    for (const run of open.filter(({ requested }) => requested !== "cancel"))
      await commandExecution(control, caller, run.id, "cancel");
  }
  if (verdict !== "start") return;

  const execution = await submit(control, caller, request, {
    async alongside(tx, executionId) {
      if (!(await settleDueRun(tx, schedule, "started")))
        throw new HoldfastError("conflict", "The run is no longer due.");
      await insertScheduledRun(tx, { executionId, scheduleId: id, dueAt });
    },
  });
  log.info({ schedule_id: id, execution_id: execution.id, session_id: execution.session_id }, "execution.submitted");
}

/** What to do about a run that is due, given the schedule's runs that have not ended. */
function overlapVerdict(
  overlap: Schedule["overlap"],
  open: readonly ExecutionRecord[],
): "start" | "skip" | "wait" | "cancel_earlier" {
  if (open.length === 0) return "start";
  if (overlap === "queue") return "wait";
  if (overlap === "replace") return "cancel_earlier";
  // Whatever holds one run would hold the next as well, and the inbox would fill with copies.
  return overlap === "allow" && open.length < LIMITS.schedules.openRuns && !open.some(awaitsPerson) ? "start" : "skip";
}
