// Reports the worker to the store. In a fleet it also clears this host's leftovers and serves requests sent to it.
import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { Manifest } from "../config/manifest.js";
import { errorMessage } from "../domain/errors.js";
import type { WorkerHarness } from "../domain/fleet.js";
import { type Repeater, repeat } from "../os/repeat.js";
import { runHostRequests } from "../store/host-requests.js";
import type { HostRequest } from "../store/records.js";
import { reportStop, reportWorker } from "../store/workers.js";
import type { WorkerServices } from "../turn/context.js";
import { clearLeftovers } from "../turn/session-move.js";
import { findWorkerDiskFault } from "./disks.js";

const REPORTS_PER_HOST_TIMEOUT = 12;
const HOST_REQUEST_POLL_MS = 500;

export function createPresence(services: WorkerServices) {
  const { store, config, hostId, log } = services;
  const id = `wrk_${randomBytes(10).toString("hex")}`;
  const reportEveryMs = config.hostTimeoutMs / REPORTS_PER_HOST_TIMEOUT;
  const loops: Repeater[] = [];
  let draining = false;
  const warn = (job: string) => (error: unknown) => log.warn({ error: errorMessage(error) }, `${job}.failed`);

  async function discard(request: HostRequest) {
    const { applyChangeDecision } = await import("../control/review/decide.js");
    return applyChangeDecision({ store, home: config.home }, request);
  }

  return {
    isDraining: () => draining,

    /** Once this resolves, other hosts know of the worker. */
    async start(harnesses: readonly WorkerHarness[], manifest: Manifest): Promise<void> {
      const worker = {
        id,
        hostId,
        hostname: hostname(),
        taskQueue: config.taskQueue,
        slots: config.maxConcurrentActivities,
        harnesses: harnesses.map(({ id, activity, threadId }) => ({ id, activity, threadId })),
        manifest: { ...manifest },
        startedAt: store.now(),
      };
      const report = async (): Promise<void> => {
        const error = await findWorkerDiskFault(config);
        const asked = await reportWorker(store, worker, { maxGapMs: config.hostTimeoutMs / 2, error });
        if (asked && !draining) log.info({ host_id: hostId }, "runner.draining");
        draining = asked;
      };
      // On SQLite nothing depends on the row, and a frozen process may hold the write lock.
      if (store.shared) await report();
      loops.push(repeat(report, reportEveryMs, warn("presence")));
      if (!store.shared) return;
      loops.push(repeat(() => clearLeftovers(services), reportEveryMs, warn("leftovers")));
      loops.push(repeat(() => runHostRequests(store, hostId, discard), HOST_REQUEST_POLL_MS, warn("errands")));
    },

    /** `forGood` lets other hosts take this one's sessions at once. */
    async stop(options: { forGood: boolean }): Promise<void> {
      if (loops.length === 0) return;
      const stopping = loops.splice(0).map((loop) => loop.stop());
      await Promise.all([reportStop(store, id, options).catch(warn("presence")), ...stopping]);
    },
  };
}
