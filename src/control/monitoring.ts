// What the operator's tools read.

import type { Page } from "../api/common.js";
import { type Worker, workerSchema } from "../api/workers.js";
import { resolveConfig } from "../config/runner-config.js";
import { msBetween } from "../domain/time.js";
import { readAuditTrail } from "../store/audit.js";
import { listWorkers } from "../store/workers.js";
import { formatMetrics } from "../telemetry/metrics.js";
import { checkLocalOrg } from "./access.js";
import { type Control, operation } from "./control.js";
import { findExecution } from "./executions.js";

export const listFleet = operation("viewer", async (control, caller): Promise<Page<Worker>> => {
  checkLocalOrg(caller);
  return { items: await readWorkers(control), next_cursor: null };
});

export const readMetrics = operation("viewer", async (control, caller) => {
  checkLocalOrg(caller);
  return formatMetrics(control.store, await readWorkers(control));
});

/** Who did what, oldest first. */
export const exportAudit = operation("admin", async (control, caller, since?: string, execution?: string) => {
  const executionId = execution && (await findExecution(control, caller, execution)).id;
  return readAuditTrail(control.store, {
    orgId: caller.orgId,
    executionId,
    since: since && new Date(since).toISOString(),
  });
});

/** One that has fallen silent stays in the list: it may be frozen or cut off, and still run its version. */
export async function readWorkers({
  store,
  hostTimeoutMs = resolveConfig().hostTimeoutMs,
}: Control): Promise<Worker[]> {
  const workers = (await listWorkers(store)).filter(({ stoppedAt }) => stoppedAt === null);
  return workers.map((worker) => {
    const isSilent = msBetween(worker.lastSeenAt, store.now()) > hostTimeoutMs;
    return {
      id: worker.id,
      host_id: worker.hostId,
      hostname: worker.hostname,
      state: isSilent ? "silent" : worker.drainingSince ? "draining" : "live",
      error: worker.error,
      harnesses: worker.harnesses.map(({ id }) => id),
      started_at: worker.startedAt,
      last_seen_at: worker.lastSeenAt,
      manifest: workerSchema.shape.manifest.parse(worker.manifest),
    };
  });
}
