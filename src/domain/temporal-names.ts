export const SESSION_WORKFLOW_TYPE = "holdfast/session";
export const SIGNAL_NAMES = ["invoke", "reinvoke", "pause", "resume", "cancel"] as const;

export type SignalName = (typeof SIGNAL_NAMES)[number];

export interface SignalPayload {
  execution_id: string;
}

export interface SessionWorkflowInput {
  session_id: string;
}

export const workflowIdOf = (sessionId: string): string => `session-${sessionId}`;
export const threadIdOf = (sessionId: string): string => `thread-${sessionId}`;
