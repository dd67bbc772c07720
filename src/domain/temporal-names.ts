import type { Phase } from "./execution.js";

export const SESSION_WORKFLOW_TYPE = "holdfast/session";
export const SIGNAL_NAMES = ["invoke", "reinvoke", "pause", "resume", "cancel"] as const;

export type SignalName = (typeof SIGNAL_NAMES)[number];

/** The `reinvoke` that ends an approval cycle also names the turn that is due. That saves a question, and grants nothing. */
export type SignalArguments = [payload: { execution_id: string }, dueTurnSeq?: number];

const WORKFLOW_ID_PREFIX = "session-";

/** The workflow needs no arguments: its id names the session. */
export const toWorkflowId = (sessionId: string): string => `${WORKFLOW_ID_PREFIX}${sessionId}`;
export const toSessionId = (workflowId: string): string => workflowId.slice(WORKFLOW_ID_PREFIX.length);
export const toThreadId = (sessionId: string): string => `thread-${sessionId}`;

/** The queue that only one host's workers poll. */
export const hostTaskQueue = (taskQueue: string, hostId: string): string => `${taskQueue}@${hostId}`;

/** The same for `EndExecution`, which so has slots of its own. */
export const endingTaskQueue = (taskQueue: string, hostId: string): string => `${taskQueue}@${hostId}/end`;

/** The type of the failure with which a worker that is shutting down gives a turn back. */
export const HANDED_OVER = "handed_over";

/** The type of the failure with which a turn that has to wait gives its slot back, in a user's own workflow. */
export const STILL_WAITING = "still_waiting";

export interface TurnInput {
  execution_id: string;
  thread_id: string;
  turn_seq: number;
}

export interface TurnSummary {
  execution_id: string;
  phase: Phase;
  turn_seq: number;
  /** How many approvals are pending. */
  pending_approvals: number;
}

/** Where an activity goes, and how long it may wait there before the store is asked again. */
export interface Route {
  task_queue: string;
  wait_ms: number;
}

export interface ActivityStep {
  execution_id: string;
  heartbeat_timeout_ms: number;
  /** Without one, the activity goes to the workflow's own queue, and waits as long as it must. */
  route?: Route;
}

export interface TurnStep extends ActivityStep {
  kind: "turn";
  agent_id: string;
  activity: string;
  /** Null where the thread is the one that `EnsureThread` names. */
  engine_thread_id: string | null;
  turn_seq: number;
  delay_ms: number;
}

/** The store's answer when the workflow asks what is next. */
export type NextStep =
  | TurnStep
  /** `forced` when a turn that is still running must give way. */
  | (ActivityStep & { kind: "end"; forced: boolean })
  /** `onceDecided` is the turn to take when its `reinvoke` comes. Without one, the store is asked again. */
  | { kind: "wait"; onceDecided?: TurnStep }
  /** Ask again after this long, or when woken. */
  | { kind: "sleep"; sleep_ms: number }
  | { kind: "done" };

/** The answer has the session's lease. Older histories have none, and a session that does not exist has none. */
export type NextStepActivity = (sessionId: string, seenLease?: number) => Promise<NextStep & { lease?: number }>;
