import type { ExecutionRecord } from "../domain/execution.js";
import { rows } from "./database/rows.js";
import type { Reader } from "./store.js";

/** What the audit trail calls each decision on a plan. */
export const PLAN_ACTIONS = { approve: "approve_plan", send_back: "send_back_plan" } as const;

export const findPlanDecision = (reader: Reader, executionId: string) =>
  rows(reader, "audit", { executionId, action: ["in", Object.values(PLAN_ACTIONS)] }).find();

export const findNextExecutionId = (reader: Reader, { sessionId, position }: ExecutionRecord) =>
  rows(reader, "executions", { sessionId, position: position + 1 }).value("id");
