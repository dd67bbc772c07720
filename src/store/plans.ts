import type { ExecutionRecord } from "../domain/execution.js";
import { rows } from "./database/rows.js";
import { findDefinition } from "./executions.js";
import type { Reader, Transaction } from "./store.js";

/** What the audit trail calls each decision on a plan. */
export const PLAN_ACTIONS = { approve: "approve_plan", send_back: "send_back_plan" } as const;

/** A plan is the final text of an execution that completed in plan mode. */
export const hasPlan = ({ phase, result, output }: ExecutionRecord, mode: string | undefined): boolean =>
  mode === "plan" && phase === "COMPLETED" && Boolean(result?.trim()) && output === null;

export const findPlanDecision = (reader: Reader, executionId: string) =>
  rows(reader, "audit", { executionId, action: ["in", Object.values(PLAN_ACTIONS)] }).find();

export const findNextExecutionId = (reader: Reader, { sessionId, position }: ExecutionRecord) =>
  rows(reader, "executions", { sessionId, position: position + 1 }).value("id");

/**
 * Call when an execution has ended, and when another follows it. An open plan keeps its launch environment, since it
 * may be approved on the page, which has no shell to take one from.
 */
export async function releaseEnvironment(tx: Transaction, ended: ExecutionRecord): Promise<void> {
  const isPlan = hasPlan(ended, (await findDefinition(tx, ended.id))?.mode);
  if (isPlan && (await findNextExecutionId(tx, ended)) === undefined) return;
  await rows(tx, "executionInputs", { executionId: ended.id }).update({ sealedEnvironment: null });
}
