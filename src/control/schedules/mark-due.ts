import { toRow } from "../../store/rows.js";
import type { Store } from "../../store/store.js";

/** All that a firing does. A control plane submits the run, since it alone has the operator's policy. */
export async function markDue(store: Store, scheduleId: string, firedAt: string): Promise<void> {
  await store.write(({ db }) =>
    db
      .updateTable("schedules")
      .set(toRow({ dueAt: firedAt, lastDueAt: firedAt, lastOutcome: "pending", error: null }))
      .where("id", "=", scheduleId)
      .where("lastDueAt", "<", firedAt)
      .where("pausedAt", "is", null)
      .where("deletedAt", "is", null)
      .execute(),
  );
}
