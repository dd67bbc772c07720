import type { z } from "zod";
import { type Approval, type Decision, decisionSchema } from "../api/approvals.js";
import type { ExecutionEvent } from "../api/events.js";
import {
  type Execution,
  type ExecutionRequest,
  executionRequestSchema,
  steerRequestSchema,
} from "../api/executions.js";
import { LOCAL_ORG_ID } from "../domain/ids.js";
import type { Actor } from "../domain/records.js";
import { parseOrRefuse } from "../domain/schemas.js";
import { toPerson } from "./access.js";
import { decide } from "./approvals.js";
import type { Control } from "./control.js";
import { commandExecution, findExecution, readEvents, readExecution, steerExecution } from "./executions.js";
import { submit } from "./submit.js";

/** Executions whose turns a workflow of the caller's own runs. Nothing here signals Temporal. */
export interface Executions {
  create(request: ExecutionRequest): Promise<Execution>;
  get(executionId: string): Promise<Execution>;
  /** Up to 500 events after `afterId`. */
  events(executionId: string, afterId?: number): Promise<ExecutionEvent[]>;
  /** `by` names the person in the audit trail, and tells approvers apart where policy wants two. */
  decide(approvalId: string, decision: Decision, by?: string): Promise<Approval>;
  steer(executionId: string, message: string): Promise<void>;
  pause(executionId: string): Promise<void>;
  resume(executionId: string): Promise<void>;
  /** Takes effect in the running turn, or else in the next one. */
  cancel(executionId: string): Promise<void>;
  close(): Promise<void>;
}

const actorOf = (name = "library"): Actor => ({ ...toPerson(LOCAL_ORG_ID, name), orgId: LOCAL_ORG_ID });

const checked = <Value>(schema: z.ZodType<Value>, value: unknown): Value =>
  parseOrRefuse(schema, value, "invalid_request", "The request is not valid");

export function createExecutions(control: Control): Executions {
  const caller = actorOf();
  return {
    create: async (request) => submit(control, caller, checked(executionRequestSchema, request), { driver: "caller" }),
    get: (id) => readExecution(control, caller, id),
    events: async (id, afterId = 0) => readEvents(control, (await findExecution(control, caller, id)).id, afterId),
    decide: async (id, decision, by) => decide(control, actorOf(by), id, checked(decisionSchema, decision)),
    steer: async (id, message) => steerExecution(control, caller, id, checked(steerRequestSchema, { message }).message),
    pause: (id) => commandExecution(control, caller, id, "pause"),
    resume: (id) => commandExecution(control, caller, id, "resume"),
    cancel: (id) => commandExecution(control, caller, id, "cancel"),
    close: () => control.store.close(),
  };
}
