// A restored journal no longer knows what ran after its backup. Nothing that might have may start without a person.

import { askedAfresh, ONE_PERSON } from "../domain/approval.js";
import { WAIT } from "../domain/execution.js";
import { closePendingApprovals } from "./approvals.js";
import { recordAudit } from "./audit.js";
import { listOpenCalls, recordMove } from "./calls.js";
import { insertRow, rows } from "./database/rows.js";
import { type LockedExecution, lockExecution, toExecutionRef } from "./locked-execution.js";
import { addNote } from "./notes.js";
import { enqueueSignal } from "./outbox.js";
import { settlePhase, wakeAgent } from "./phases.js";
import { forgetRestoreMarkers, renewDumpMarker } from "./restore-detection.js";
import type { Reader, Transaction } from "./store.js";

export interface RestoreOutcome {
  /** Executions whose calls now go to a person. */
  open_executions: string[];
}

const LEASE_EPOCH_MS = Date.UTC(2025, 0, 1);
const LEASE_LEAP = 100_000;

const restoredFrom = (rewoundTo: string | null): string =>
  `The store was restored from a backup${rewoundTo ? ` of ${rewoundTo}` : ""}`;

const formatWarning = (rewoundTo: string | null): string =>
  `${restoredFrom(rewoundTo)}, so this call may already have been made since then.`;

export async function findRestoreWarning(reader: Reader, executionId: string): Promise<string | undefined> {
  const mark = await rows(reader, "rewoundExecutions", { executionId }).find();
  return mark && formatWarning(mark.rewoundTo);
}

/** Marks the whole store as restored, while nothing runs on it. Doing so again is harmless. */
export async function markRestored(tx: Transaction, rewoundTo: string | null): Promise<RestoreOutcome> {
  if (tx.dialect === "postgres") await renewDumpMarker(tx);
  await stopWorkers(tx);
  return resetStoreAfterRestore(tx, rewoundTo);
}

/** The part of marking a restore that is safe while workers run: the higher leases stop their turns. */
export async function resetStoreAfterRestore(tx: Transaction, rewoundTo: string | null): Promise<RestoreOutcome> {
  const outcome = await resetSessionsAfterRestore(tx, {}, rewoundTo);
  await forgetRestoreMarkers(tx);
  await rows(tx, "workspaceLocks").delete();
  // A host may have done these requests since.
  await rows(tx, "errands").delete();
  await rows(tx, "discards").delete();
  // A run that was due may have been started since.
  await rows(tx, "schedules").update({ dueAt: null, lastDueAt: tx.now, lastOutcome: null, error: null });
  for (const orgId of await rows(tx, "orgs").values("id"))
    await recordAudit(tx, { orgId, actorName: "owner", action: "restore", detail: { backup_taken_at: rewoundTo } });
  return outcome;
}

/** Resets one session, those of one host, or all. */
export async function resetSessionsAfterRestore(
  tx: Transaction,
  { sessionId, hostId }: { sessionId?: string; hostId?: string },
  rewoundTo: string | null = null,
): Promise<RestoreOutcome> {
  let chosen = tx.db.selectFrom("sessions").select("id");
  if (sessionId) chosen = chosen.where("id", "=", sessionId);
  if (hostId) {
    chosen = chosen.where("hostId", "=", hostId);
    await rows(tx, "witnesses", { hostId }).delete();
  }
  // Hosts may have seen leases that this store has not, also after an earlier restore of the same backup. The clock
  // outruns them all, and still fits a 32-bit column.
  const clockLease = Math.floor((Date.parse(tx.now) - LEASE_EPOCH_MS) / 1000);
  const sessions = tx.db.updateTable("sessions").where("id", "in", chosen);
  await sessions.set((row) => ({ lease: row("lease", "+", LEASE_LEAP) })).execute();
  await sessions.set({ lease: clockLease }).where("lease", "<", clockLease).execute();

  const open = await rows(tx, "executions", { sessionId: ["in", chosen], endedAt: null }).pick("id", "sessionId");
  for (const execution of open)
    await lockExecution(tx, toExecutionRef(execution), (locked) => resetExecution(locked, rewoundTo));
  return { open_executions: open.map(({ id }) => id) };
}

/**
 * In a fleet they count as having stopped just now. Otherwise the first worker back would take every other host's
 * sessions from their newer workspaces, and end those whose harness it lacks.
 */
async function stopWorkers(tx: Transaction): Promise<void> {
  if (tx.dialect === "sqlite") await rows(tx, "workers").delete();
  else await rows(tx, "workers", { stoppedAt: null }).update({ stoppedAt: tx.now, lastSeenAt: tx.now });
}

async function resetExecution(locked: LockedExecution, rewoundTo: string | null): Promise<void> {
  const { execution } = locked;
  const mark = { executionId: execution.id, rewoundTo };
  await insertRow(locked, "rewoundExecutions", mark, { key: ["executionId"], update: { rewoundTo } });

  for (const call of await listOpenCalls(locked, execution.id)) {
    // Waiting twice does no harm.
    if (call.inEngine || call.tool === WAIT) continue;
    const hold = { explanation: formatWarning(rewoundTo), terms: askedAfresh(call.hold?.terms ?? ONE_PERSON) };
    await recordMove(locked, call, "rewind", { hold, approvers: [] });
  }
  // The next turn asks about the calls anew, so a decision that quotes an old binding starts nothing.
  const wasWaiting = await closePendingApprovals(locked, "replaced");
  locked.update({
    turnSeq: execution.turnSeq + (wasWaiting ? 1 : 0),
    grantedTools: [],
    driftAcceptedBy: null,
    sealSpentBy: null,
    stalledTurns: 0,
  });

  const restored = restoredFrom(rewoundTo);
  locked.emit({ type: "notice", text: `${restored}. From here on, whatever changes anything needs approval.` });
  const text = `${restored}. You may have done more of this task than this conversation shows; check before you repeat anything.`;
  await addNote(locked, { ...toExecutionRef(execution), text });
  await wakeAgent(locked);
  await settlePhase(locked);
  await enqueueSignal(locked, "reinvoke");
}

export interface EncryptedValues {
  id: string;
  encrypted: string | null;
}

/** The kinds of record that hold secrets, which a restore may lack the key for. */
type SecretHolder = "instances" | "schedules" | "executions";

export async function listEncryptedValues({ db }: Reader): Promise<Record<SecretHolder, EncryptedValues[]>> {
  const inputs = db.selectFrom("executionInputs");
  return {
    instances: await db.selectFrom("instances").select(["id", "sealedSecrets as encrypted"]).execute(),
    schedules: await db.selectFrom("schedules").select(["id", "sealedEnvironment as encrypted"]).execute(),
    executions: await inputs.select(["executionId as id", "sealedEnvironment as encrypted"]).execute(),
  };
}

export async function eraseEncryptedValues(tx: Transaction, ids: Record<SecretHolder, string[]>): Promise<void> {
  for (const id of ids.instances) await rows(tx, "instances", { id }).update({ sealedSecrets: null });
  for (const id of ids.schedules) await rows(tx, "schedules", { id }).update({ sealedEnvironment: null });
  for (const executionId of ids.executions)
    await rows(tx, "executionInputs", { executionId }).update({ sealedEnvironment: null });
}
