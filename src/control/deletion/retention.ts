import { addMs } from "../../domain/time.js";
import { listIdleSessionIds, lockSessionIfIdle } from "../../store/deletion.js";
import type { Store } from "../../store/store.js";
import { deleteRows } from "./delete-session.js";

const DAY_MS = 86_400_000;
const BATCH = 500;

/** Deletes a batch of the sessions whose last execution ended more than `days` ago, and returns their ids. */
export async function applyRetention(store: Store, days: number): Promise<string[]> {
  const time = addMs(store.now(), -days * DAY_MS);
  const deleted: string[] = [];
  for (const id of await listIdleSessionIds(store, time, BATCH)) {
    await store.write(async (tx) => {
      // Someone may have continued it, or another control plane deleted it, since it was listed.
      if (!(await lockSessionIfIdle(tx, id, time))) return;
      await deleteRows(tx, id, "policy");
      deleted.push(id);
    });
  }
  return deleted;
}
