import { addMs } from "../../domain/time.js";
import type { Queries } from "../../store/database.js";
import type { Store } from "../../store/store.js";
import { deleteRows } from "./delete-session.js";

const DAY_MS = 86_400_000;
const BATCH = 500;

function idleSince(db: Queries, time: string) {
  return db
    .selectFrom("sessions")
    .select("id")
    .where("createdAt", "<", time)
    .where(({ not, exists, selectFrom }) =>
      not(
        exists(
          selectFrom("executions")
            .select("executions.id")
            .whereRef("sessionId", "=", "sessions.id")
            .where((row) => row.or([row("endedAt", "is", null), row("endedAt", ">=", time)])),
        ),
      ),
    );
}

/** Deletes a batch of the sessions whose last execution ended more than `days` ago, and returns their ids. */
export async function applyRetention(store: Store, days: number): Promise<string[]> {
  const time = addMs(store.now(), -days * DAY_MS);
  const deleted: string[] = [];
  for (const { id } of await idleSince(store.db, time).limit(BATCH).execute()) {
    await store.write(async (tx) => {
      // Someone may have continued it, or another control plane deleted it, since it was listed.
      if (tx.dialect === "postgres")
        await tx.db.selectFrom("sessions").select("id").where("id", "=", id).forUpdate().execute();
      if (!(await idleSince(tx.db, time).where("id", "=", id).executeTakeFirst())) return;
      await deleteRows(tx, id, "policy");
      deleted.push(id);
    });
  }
  return deleted;
}
