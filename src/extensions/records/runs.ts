// A process lives on some worker, and is stopped from any other through its row.
import { setTimeout as sleep } from "node:timers/promises";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { Queries } from "../../store/database.js";
import type { Address } from "../../store/extension-tables.js";
import type { Store } from "../../store/store.js";
import { fault } from "../fault.js";
import type { LockedExtensions } from "./lock.js";

const POLL_MS = 100;

export const SAFE_MODE_IS_ON = "Safe mode is on, so no extension runs; an admin can turn it off.";

export function safeModeOf(db: Queries, orgId: string) {
  return db.selectFrom("extensionSafeModes").selectAll().where("orgId", "=", orgId).executeTakeFirst();
}

export async function checkNotInSafeMode({ db, orgId }: LockedExtensions): Promise<void> {
  if (await safeModeOf(db, orgId)) throw fault(SAFE_MODE_IS_ON);
}

/** Resolves when somebody has stopped the run, or when `over` aborts. */
export async function whenStopped(store: Store, runId: string, over: AbortSignal): Promise<void> {
  const run = store.db.selectFrom("extensionRuns").select("stoppedAt").where("id", "=", runId);
  do await sleep(POLL_MS, undefined, { signal: over }).catch(() => {});
  while (!over.aborted && (await run.executeTakeFirst())?.stoppedAt === null);
}

/** Waits until the workers have seen the stopped processes go. */
export async function untilGone(store: Store, of: Address | { orgId: string }): Promise<void> {
  const giveUpAt = performance.now() + LIMITS.extensions.stopMs;
  for (;;) {
    const run = await store.db
      .selectFrom("extensionRuns")
      .select(["extensionId", "deadlineAt"])
      .where((row) => row.and(of))
      .where("stoppedAt", "is not", null)
      .where("deadlineAt", ">", store.now())
      .executeTakeFirst();
    if (!run) return;
    if (performance.now() > giveUpAt) {
      throw new HoldfastError(
        "conflict",
        `No more calls to ${run.extensionId} will start, but the worker that was running one does not answer; that process ends by ${run.deadlineAt} at the latest.`,
      );
    }
    await sleep(POLL_MS / 2);
  }
}
