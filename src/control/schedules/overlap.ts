import type { Schedule } from "../../api/operations.js";
import { awaitsPerson, type ExecutionRecord } from "../../domain/execution.js";
import { LIMITS } from "../../domain/limits.js";

/** What to do about a run that is due, given the schedule's runs that have not ended. */
export function overlapVerdict(
  overlap: Schedule["overlap"],
  open: readonly ExecutionRecord[],
): "start" | "skip" | "wait" | "cancel_earlier" {
  if (open.length === 0) return "start";
  if (overlap === "queue") return "wait";
  if (overlap === "replace") return "cancel_earlier";
  // Whatever holds one run would hold the next as well, and the inbox would fill with copies.
  return overlap === "allow" && open.length < LIMITS.schedules.openRuns && !open.some(awaitsPerson) ? "start" : "skip";
}
