// A plan is the result of an execution in plan mode. Its state follows from the session's next execution and the
// audit trail, which are written together, so there is no record of its own to fall out of step.
import type { Plan } from "../api/plans.js";
import type { ExecutionRecord } from "../domain/execution.js";
import { computeDigest } from "../domain/ids.js";
import { findNextExecutionId, findPlanDecision, hasPlan } from "../store/plans.js";
import type { Reader } from "../store/store.js";

export async function loadPlan(reader: Reader, execution: ExecutionRecord, mode?: string): Promise<Plan | null> {
  if (!hasPlan(execution, mode)) return null;
  const { id, result } = execution;
  const binding = computeDigest({ execution: id, plan: result });
  const next_execution_id = await findNextExecutionId(reader, execution);
  if (next_execution_id === undefined) return { state: "open", binding };
  const decision = await findPlanDecision(reader, id);
  if (!decision) return { state: "replaced", binding, next_execution_id };
  return {
    state: decision.action === "approve_plan" ? "approved" : "sent_back",
    binding,
    decided_by: decision.actorName,
    decided_at: decision.createdAt,
    edited: decision.detail.edited === true,
    next_execution_id,
  };
}
