// The control plane's chores that no request waits for.
import { resolveConfig } from "../../config/runner-config.js";
import { createHomeClearer } from "../../control/deletion/clear-home.js";
import { applyRetention, removeDeletedBlobs } from "../../control/deletion/delete-session.js";
import { startDueRuns } from "../../control/scheduled-runs.js";
import { type Scheduling, syncTimers } from "../../control/schedules.js";
import { sweep } from "../../control/sweep.js";
import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import { repeat } from "../../os/repeat.js";

const SWEEP_MS = 1000;
const PAUSE_MS = { schedules: 1000, timers: 30_000, deletion: 30_000, retention: LIMITS.operations.retentionDelayMs };

export function startUpkeep(control: Scheduling, retentionDays: number | undefined, log: Logger) {
  const { store, home, timers, workspaceRootDir = resolveConfig({ home }).workspaceRootDir } = control;
  const report = (name: string) => (error: unknown) => log.warn({ error: errorMessage(error) }, `${name}.failed`);
  const every = (name: keyof typeof PAUSE_MS, job: () => Promise<void>) => repeat(job, PAUSE_MS[name], report(name));
  const clearHome = createHomeClearer({ store, home, workspaceRootDir, log });

  /** Removes the blobs of deleted sessions, and their files in this home. What fails now is tried again later. */
  async function clearDeleted(): Promise<void> {
    await clearHome().catch(report("deletion"));
    await removeDeletedBlobs(store).catch(report("deletion"));
  }

  const retention = every("retention", async () => {
    const deleted = retentionDays === undefined ? [] : await applyRetention(control, retentionDays);
    if (deleted.length === 0) return;
    log.info({ session_ids: deleted }, "sessions.expired");
    await clearDeleted();
    retention.wake();
  });
  const loops = [
    repeat(
      () => sweep(control),
      SWEEP_MS,
      (error) => log.error({ error: errorMessage(error) }, "sweep.failed"),
    ),
    retention,
    every("schedules", () => startDueRuns(control, log)),
    every("timers", () => syncTimers(store, timers)),
    every("deletion", clearDeleted),
  ];
  return { clearDeleted, stop: async () => void (await Promise.all(loops.map((loop) => loop.stop()))) };
}
