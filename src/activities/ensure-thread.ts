import { randomBytes } from "node:crypto";
import { toThreadId } from "../domain/temporal-names.js";

type EnsureThread = (sessionId: string | undefined, agentId: string) => Promise<string>;

/** A session's thread id is derived, not stored, so every worker arrives at the same one. */
export function createEnsureThreadActivities(): { EnsureThread: EnsureThread } {
  return {
    EnsureThread: async (sessionId, agentId) =>
      sessionId ? toThreadId(sessionId) : `ephemeral-${agentId}-${randomBytes(4).toString("hex")}`,
  };
}
