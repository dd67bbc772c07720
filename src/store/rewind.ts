// A restored journal no longer knows what ran after its backup. Nothing that might have may start without a person.

import { askedAfresh, ONE_PERSON } from "../domain/approval.js";
import { recordAudit } from "./audit.js";
import { openCalls, recordMove } from "./calls.js";
import { renewLineage } from "./lineage.js";
import { type LockedExecution, lockExecution, refOf } from "./locked-execution.js";
import { addNote } from "./notes.js";
import { enqueueSignal } from "./outbox.js";
import { settlePhase } from "./phases.js";
import { toRow } from "./rows.js";
import type { Reader, Transaction } from "./store.js";
import { forgetWitnesses } from "./witnesses.js";

export interface Rewind {
  /** Executions whose calls now go to a person. */
  open_executions: string[];
}

const LEASE_EPOCH_MS = Date.UTC(2025, 0, 1);
const LEASE_LEAP = 100_000;

const restoredFrom = (rewoundTo: string | null): string =>
  `The store was restored from a backup${rewoundTo ? ` of ${rewoundTo}` : ""}`;

const warningOf = (rewoundTo: string | null): string =>
  `${restoredFrom(rewoundTo)}, so this call may already have been made since then.`;

export async function rewindWarningOf({ db }: Reader, executionId: string): Promise<string | undefined> {
  const marks = db.selectFrom("rewoundExecutions").select("rewoundTo");
  const mark = await marks.where("executionId", "=", executionId).executeTakeFirst();
  return mark && warningOf(mark.rewoundTo);
}

/** Marks the whole store as restored, while nothing runs on it. Doing so again is harmless. */
export async function markRewound(tx: Transaction, rewoundTo: string | null): Promise<Rewind> {
  if (tx.dialect === "postgres") await renewLineage(tx.db);
  await stopWorkers(tx);
  return rewindStore(tx, rewoundTo);
}

/** The part of that which is safe while workers run: the higher leases stop their turns. */
export async function rewindStore(tx: Transaction, rewoundTo: string | null): Promise<Rewind> {
  const rewind = await rewindSessions(tx, {}, rewoundTo);
  await forgetWitnesses(tx.db);
  await tx.db.deleteFrom("workspaceLocks").execute();
  // A host may have done these errands since.
  await tx.db.deleteFrom("errands").execute();
  // A run that was due may have been started since.
  await tx.db
    .updateTable("schedules")
    .set(toRow({ dueAt: null, lastDueAt: tx.now, lastOutcome: null, error: null }))
    .execute();
  for (const { id: orgId } of await tx.db.selectFrom("orgs").select("id").execute()) {
    await recordAudit(tx, { orgId, actorName: "owner", action: "restore", detail: { backup_taken_at: rewoundTo } });
  }
  return rewind;
}

/** Rewinds one session, those of one host, or all. */
export async function rewindSessions(
  tx: Transaction,
  { sessionId, hostId }: { sessionId?: string; hostId?: string },
  rewoundTo: string | null = null,
): Promise<Rewind> {
  let chosen = tx.db.selectFrom("sessions").select("id");
  if (sessionId) chosen = chosen.where("id", "=", sessionId);
  if (hostId) {
    chosen = chosen.where("hostId", "=", hostId);
    await tx.db.deleteFrom("witnesses").where("hostId", "=", hostId).execute();
  }
  // Hosts may have seen leases that this store has not, also after an earlier restore of the same backup. The clock
  // outruns them all, and still fits a 32-bit column.
  const clockLease = Math.floor((Date.parse(tx.now) - LEASE_EPOCH_MS) / 1000);
  const sessions = tx.db.updateTable("sessions").where("id", "in", chosen);
  await sessions.set((row) => ({ lease: row("lease", "+", LEASE_LEAP) })).execute();
  await sessions.set({ lease: clockLease }).where("lease", "<", clockLease).execute();

  const executions = tx.db.selectFrom("executions").select(["id", "sessionId"]).where("sessionId", "in", chosen);
  const open = await executions.where("endedAt", "is", null).execute();
  for (const execution of open) await lockExecution(tx, refOf(execution), (locked) => rewind(locked, rewoundTo));
  return { open_executions: open.map(({ id }) => id) };
}

/**
 * In a fleet they count as having stopped just now. Otherwise the first worker back would take every other host's
 * sessions from their newer workspaces, and end those whose harness it lacks.
 */
async function stopWorkers({ db, dialect, now }: Transaction): Promise<void> {
  if (dialect === "sqlite") await db.deleteFrom("workers").execute();
  else
    await db.updateTable("workers").set({ stoppedAt: now, lastSeenAt: now }).where("stoppedAt", "is", null).execute();
}

async function rewind(locked: LockedExecution, rewoundTo: string | null): Promise<void> {
  const { db, execution } = locked;
  await db
    .insertInto("rewoundExecutions")
    .values({ executionId: execution.id, rewoundTo })
    .onConflict((conflict) => conflict.column("executionId").doUpdateSet({ rewoundTo }))
    .execute();

  for (const call of await openCalls({ db }, execution.id)) {
    if (call.inEngine) continue;
    const hold = { explanation: warningOf(rewoundTo), terms: askedAfresh(call.hold?.terms ?? ONE_PERSON) };
    await recordMove(locked, call, "rewind", { hold, approvers: [] });
  }
  // The next turn offers the calls anew, so a decision that quotes an old binding starts nothing.
  const replaced = await db
    .updateTable("offers")
    .set({ state: "replaced", closedAt: locked.now })
    .where("executionId", "=", execution.id)
    .where("state", "=", "open")
    .returning("id")
    .execute();
  locked.update({
    turnSeq: execution.turnSeq + (replaced.length > 0 ? 1 : 0),
    grantedTools: [],
    driftAcceptedBy: null,
    sealSpentBy: null,
    stalledTurns: 0,
  });

  const restored = restoredFrom(rewoundTo);
  locked.emit({ type: "notice", text: `${restored}. From here on, whatever changes anything needs approval.` });
  const text = `${restored}. You may have done more of this task than this conversation shows; check before you repeat anything.`;
  await addNote(locked, { ...refOf(execution), text });
  await settlePhase(locked);
  await enqueueSignal(locked, "reinvoke");
}
