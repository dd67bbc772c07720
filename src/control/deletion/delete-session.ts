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
import type { Reader, Store, Transaction } from "../../store/store.js";
import { TOOLS_CHANGING_NO_FILE } from "../../tools/built-in.js";
import { type Control, operation } from "../control.js";
import { describeUnappliedWork } from "../worktree/unapplied.js";

const BLOBS_BATCH = 100;
const DAY_MS = 86_400_000;
const RETENTION_BATCH = 500;

/** Returns the session's whole id. It takes an admin, since the session's decisions leave the audit trail. */
export const deleteSession = operation("admin", async (control, caller, typed: string, force?: boolean) => {
  const { store } = control;
  const id = await resolveId(store, "sessions", caller.orgId, typed);
  await requireIdle(store, id);
  const unapplied = !force && (await describeUnappliedWork(control, id));
  if (unapplied) {
    const message = `The worktree of session ${id} ${unapplied}, or delete it with --force.`;
    throw new HoldfastError("unapplied_work", message);
  }
  await store.write((tx) => deleteRows(tx, id, caller.name));
  return id;
});

export async function removeDeletedBlobs(store: Store): Promise<void> {
  for (const id of await listDeletedSessionsWithBlobs(store, BLOBS_BATCH)) {
    await store.blobs.remove(id);
    await store.write((tx) => markBlobsRemoved(tx, id), { synced: false });
  }
}

/**
 * Deletes a batch of the sessions whose last execution ended more than `days` ago, and returns their ids.
 * A worktree with unapplied work stays.
 */
export async function applyRetention(control: Control, days: number): Promise<string[]> {
  const { store } = control;
  const time = addMs(store.now(), -days * DAY_MS);
  const deleted: string[] = [];
  for (let after: string | undefined = ""; after !== undefined && deleted.length === 0; ) {
    const ids: string[] = await listIdleSessionIds(store, time, { after, limit: RETENTION_BATCH });
    for (const id of ids) {
      if (await describeUnappliedWork(control, id)) continue;
      await store.write(async (tx) => {
        // Someone may have continued it, or another control plane deleted it, since it was listed.
        if (!(await lockSessionIfIdle(tx, id, time))) return;
        await deleteRows(tx, id, "policy");
        deleted.push(id);
      });
    }
    after = ids.at(-1);
  }
  return deleted;
}

async function deleteRows(tx: Transaction, id: string, actorName: string): Promise<void> {
  const session = await lockSession(tx, id);
  await requireIdle(tx, id);
  if (await hasLiveDiscard(tx, id))
    throw new HoldfastError("conflict", `Changes of session ${id} are being discarded; wait for that, then delete it.`);
  const detail = { session_id: id, execution_ids: await deleteSessionRecords(tx, session, TOOLS_CHANGING_NO_FILE) };
  await recordAudit(tx, { orgId: session.orgId, actorName, action: "delete_session", detail });
}

async function requireIdle(reader: Reader, id: string): Promise<void> {
  const open = await findCurrentExecution(reader, id);
  if (open) {
    const message = `Session ${id} is still at work on ${open.id}; wait for that or cancel it, then delete the session.`;
    throw new HoldfastError("conflict", message);
  }
}
