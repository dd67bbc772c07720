export type { ExecuteActivity } from "./activities/execute.js";
export { createEnsureThreadActivities } from "./activities/execute.js";
export type { Approval, Decision } from "./api/approvals.js";
export type { ExecutionEvent } from "./api/events.js";
export type { Execution, ExecutionRequest } from "./api/executions.js";
export type { RunnerConfigInput as RunnerConfig } from "./config/runner-config.js";
export type { Executions } from "./control/library.js";
export type { AgentDefinition } from "./domain/agent-definition.js";
export type { CallAnswer, CallRequest, CallResult } from "./domain/call.js";
export { type ErrorCode, HoldfastError } from "./domain/errors.js";
export { createAcpAdapter } from "./harness/acp/index.js";
export { createCursorAdapter } from "./harness/cursor/index.js";
export { createDeepAgentAdapter } from "./harness/deep-agent/index.js";
export type { HarnessAdapter, HarnessCapabilities, Turn, TurnOutcome } from "./harness/port.js";
export {
  createHarnessActivities,
  type HarnessActivities,
  openExecutions,
} from "./worker/embedded.js";
