export const SESSION_WORKFLOW_TYPE = "holdfast/session";
export const SIGNAL_NAMES = ["invoke", "reinvoke", "pause", "resume", "cancel"] as const;

export type SignalName = (typeof SIGNAL_NAMES)[number];

export interface SignalPayload {
  execution_id: string;
}

const WORKFLOW_ID_PREFIX = "session-";

/** The workflow takes no arguments: its id names the session. */
export const workflowIdOf = (sessionId: string): string => `${WORKFLOW_ID_PREFIX}${sessionId}`;
export const sessionIdOf = (workflowId: string): string => workflowId.slice(WORKFLOW_ID_PREFIX.length);
export const threadIdOf = (sessionId: string): string => `thread-${sessionId}`;
