import type { z } from "zod";
import { type Approval, type Decision, decisionSchema } from "../api/approvals.js";
import type { ExecutionEvent } from "../api/events.js";
import {
  type Execution,
  type ExecutionRequest,
  executionRequestSchema,
  type PlanDecision,
  planDecisionSchema,
  steerRequestSchema,
} from "../api/executions.js";
import { LOCAL_ORG_ID } from "../domain/ids.js";
import { parseOrRefuse } from "../domain/schemas.js";
import { decide } from "./approvals.js";
import type { Caller, Control } from "./control.js";
import { type Command, commandExecution, openEvents, readExecution, steerExecution } from "./executions.js";
import { interruptExecution } from "./interrupt.js";
import { decidePlan } from "./plans.js";
import { submit } from "./submit.js";
import { toCaller } from "./tokens.js";

/** Executions whose turns a workflow of the caller's own runs. Nothing here signals Temporal. */
export interface Executions {
  create(request: ExecutionRequest): Promise<Execution>;
  get(executionId: string): Promise<Execution>;
  /** Up to 500 events after `afterId`. */
  events(executionId: string, afterId?: number): Promise<ExecutionEvent[]>;
  /** `by` names the person in the audit trail, and tells approvers apart where policy wants two. */
  decide(approvalId: string, decision: Decision, by?: string): Promise<Approval>;
  /** Gives the session's next execution, whose turns are the caller's to run. */
  decidePlan(executionId: string, decision: PlanDecision, by?: string): Promise<Execution>;
  steer(executionId: string, message: string): Promise<void>;
  /** Stops the running command or `wait`, or the call named, and lets the execution go on. */
  interrupt(executionId: string, callId?: string): Promise<void>;
  pause(executionId: string): Promise<void>;
  resume(executionId: string): Promise<void>;
  /** Takes effect in the running turn, or else in the next one. */
  cancel(executionId: string): Promise<void>;
  close(): Promise<void>;
}

/** Whoever holds the store can do anything, so the library acts as an admin of the local org. */
const toLibraryCaller = (name = "library"): Caller => toCaller({ name, orgId: LOCAL_ORG_ID, role: "admin" });

const checked = <Value>(schema: z.ZodType<Value>, value: unknown): Value =>
  parseOrRefuse(schema, value, "invalid_request", "The request is not valid");

export function createExecutions(control: Control): Executions {
  const caller = toLibraryCaller();
  const command = (name: Command) => async (id: string) => void (await commandExecution(control, caller, id, name));
  return {
    create: async (request) => submit(control, caller, checked(executionRequestSchema, request), { driver: "caller" }),
    get: (id) => readExecution(control, caller, id),
    events: async (id, afterId = 0) => (await openEvents(control, caller, id)).read(afterId),
    decide: async (id, decision, by) => decide(control, toLibraryCaller(by), id, checked(decisionSchema, decision)),
    decidePlan: async (id, decision, by) =>
      decidePlan(control, toLibraryCaller(by), id, checked(planDecisionSchema, decision)),
    async steer(id, message) {
      await steerExecution(control, caller, id, checked(steerRequestSchema, { message }).message);
    },
    interrupt: async (id, callId) => void (await interruptExecution(control, caller, id, callId)),
    pause: command("pause"),
    resume: command("resume"),
    cancel: command("cancel"),
    close: () => control.store.close(),
  };
}
