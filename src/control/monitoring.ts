import type { AuditEntry } from "../api/access.js";
import { type Worker, workerSchema } from "../api/workers.js";
import { resolveConfig } from "../config/runner-config.js";
import { msBetween } from "../domain/time.js";
import { type AuditScope, readAuditTrail } from "../store/audit.js";
import { listWorkers } from "../store/workers.js";
import type { Control } from "./control.js";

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
      harnesses: worker.harnesses.map(({ id }) => id),
      started_at: worker.startedAt,
      last_seen_at: worker.lastSeenAt,
      manifest: workerSchema.shape.manifest.parse(worker.manifest),
    };
  });
}

/** Who did what, oldest first. */
export function auditTrail({ store }: Control, scope: AuditScope): AsyncGenerator<AuditEntry, void> {
  return readAuditTrail(store, scope);
}
