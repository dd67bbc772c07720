import type { Kysely } from "kysely";
import type { Queries } from "../../store/database.js";
import type { Transaction } from "../../store/store.js";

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

type ExtensionTables = {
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
};

export type ExtensionQueries = Queries extends Kysely<infer Core> ? Kysely<Core & ExtensionTables> : never;

export const tablesOf = (db: Queries): ExtensionQueries => db.withTables<ExtensionTables>();

/** A transaction that has the extensions of one org to itself. Every write to them takes one. */
export interface LockedExtensions {
  db: ExtensionQueries;
  orgId: string;
  now: string;
}

export async function lockExtensions({ db, dialect, now }: Transaction, orgId: string): Promise<LockedExtensions> {
  // This strength lets other transactions go on inserting rows that refer to the org.
  if (dialect === "postgres")
    await db.selectFrom("orgs").select("id").where("id", "=", orgId).forNoKeyUpdate().execute();
  return { db: tablesOf(db), orgId, now };
}

export const addressOf = ({ ownerId, extensionId }: Address): Address => ({ ownerId, extensionId });
