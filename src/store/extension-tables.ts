/** One extension of one owner, which is a session or an agent. */
export interface Address {
  ownerId: string;
  extensionId: string;
}

export interface BindingRow extends Address {
  orgId: string;
  /** Null for an agent's. */
  sessionId: string | null;
  /** The revision that was defined last. Nobody need have seen it. */
  latest: string;
  active: string | null;
  configJson: string | null;
  /** What was active before, with its configuration. */
  previous: string | null;
  previousConfigJson: string | null;
  stoppedAt: string | null;
  updatedAt: string;
}

export interface ExtensionTables {
  extensionRevisions: Address & { revision: string; sessionId: string | null; createdAt: string; packageJson: string };
  extensionBindings: BindingRow;
  extensionLeases: Address & { executionId: string; revision: string; stoppedAt: string | null };
  extensionSets: {
    executionId: string;
    position: number;
    digest: string;
    /** The activation that made this set. Null for the one that the execution began with. */
    callId: string | null;
    createdAt: string;
    membersJson: string;
  };
  /** A row for each process that may be alive. */
  extensionRuns: Address & {
    id: string;
    executionId: string;
    orgId: string;
    deadlineAt: string;
    stoppedAt: string | null;
  };
  extensionSafeModes: { orgId: string; setBy: string; setAt: string };
}

export const addressOf = ({ ownerId, extensionId }: Address): Address => ({ ownerId, extensionId });
