// A session's rows go in one transaction, which leaves a mark. Its files follow from that mark, on every host.

import { HoldfastError } from "../../domain/errors.js";
import { addMs } from "../../domain/time.js";
import { recordAudit } from "../../store/audit.js";
import {
  deleteSessionRecords,
  listDeletedSessionsWithBlobs,
  listIdleSessionIds,
  lockSessionIfIdle,
  markBlobsRemoved,
} from "../../store/deletion.js";
import { hasLiveDiscard } from "../../store/discards.js";
import { findCurrentExecution } from "../../store/executions.js";
import { lockSession } from "../../store/locked-execution.js";
import { resolveId } from "../../store/lookup.js";
import type { Store, Transaction } from "../../store/store.js";
import { TOOLS_CHANGING_NO_FILE } from "../../tools/built-in.js";
import { operation } from "../control.js";

const BLOBS_BATCH = 100;
const DAY_MS = 86_400_000;
const RETENTION_BATCH = 500;

/** Returns the session's whole id. It takes an admin, since the session's decisions leave the audit trail. */
export const deleteSession = operation("admin", async ({ store }, caller, typed: string) => {
  const id = await resolveId(store, "sessions", caller.orgId, typed);
  await store.write((tx) => deleteRows(tx, id, caller.name));
  return id;
});

export async function removeDeletedBlobs(store: Store): Promise<void> {
  for (const id of await listDeletedSessionsWithBlobs(store, BLOBS_BATCH)) {
    await store.blobs.remove(id);
    await store.write((tx) => markBlobsRemoved(tx, id), { synced: false });
  }
}

/** Deletes a batch of the sessions whose last execution ended more than `days` ago, and returns their ids. */
export async function applyRetention(store: Store, days: number): Promise<string[]> {
  const time = addMs(store.now(), -days * DAY_MS);
  const deleted: string[] = [];
  for (const id of await listIdleSessionIds(store, time, RETENTION_BATCH)) {
    await store.write(async (tx) => {
      // Someone may have continued it, or another control plane deleted it, since it was listed.
      if (!(await lockSessionIfIdle(tx, id, time))) return;
      await deleteRows(tx, id, "policy");
      deleted.push(id);
    });
  }
  return deleted;
}

async function deleteRows(tx: Transaction, id: string, actorName: string): Promise<void> {
  const session = await lockSession(tx, id);
  const open = await findCurrentExecution(tx, id);
  if (open) {
    const message = `Session ${id} is still at work on ${open.id}; wait for that or cancel it, then delete the session.`;
    throw new HoldfastError("conflict", message);
  }
  if (await hasLiveDiscard(tx, id))
    throw new HoldfastError("conflict", `Changes of session ${id} are being discarded; wait for that, then delete it.`);
  const detail = { session_id: id, execution_ids: await deleteSessionRecords(tx, session, TOOLS_CHANGING_NO_FILE) };
  await recordAudit(tx, { orgId: session.orgId, actorName, action: "delete_session", detail });
}
