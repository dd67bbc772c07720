// What a worker does besides its activities: report itself, and where there are other hosts, mind its own.
import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Manifest } from "../config/manifest.js";
import { messageOf } from "../domain/errors.js";
import type { Errand, WorkerHarness } from "../domain/fleet.js";
import { runErrands } from "../store/errands.js";
import { reportStop, reportWorker } from "../store/workers.js";
import type { Services } from "../turn/attempt.js";
import { clearLeftovers } from "../turn/leftovers.js";

const REPORTS_PER_HOST_TIMEOUT = 12;
const ERRAND_POLL_MS = 500;

export interface Presence {
  isDraining(): boolean;
  /** Once this resolves, other hosts know of the worker. */
  start(worker: { harnesses: readonly WorkerHarness[]; manifest: Manifest }): Promise<void>;
  /** `forGood` lets other hosts take this one's sessions at once. */
  stop(options: { forGood: boolean }): Promise<void>;
}

export function createPresence(services: Services): Presence {
  const { store, config, hostId, log } = services;
  const id = `wrk_${randomBytes(10).toString("hex")}`;
  const reportEveryMs = config.hostTimeoutMs / REPORTS_PER_HOST_TIMEOUT;
  const stopped = new AbortController();
  let draining = false;

  const warn = (job: string) => (error: unknown) => log.warn({ error: messageOf(error) }, `${job}.failed`);

  async function repeat(job: string, everyMs: number, work: () => Promise<void>): Promise<void> {
    while (!stopped.signal.aborted) {
      await work().catch(warn(job));
      await sleep(everyMs, undefined, { signal: stopped.signal }).catch(() => {});
    }
  }

  async function discard({ actor, executionId, request }: Errand) {
    const { decideChanges } = await import("../control/review/decide.js");
    return decideChanges({ store, home: config.home }, actor, executionId, request);
  }

  return {
    isDraining: () => draining,

    async start({ harnesses, manifest }) {
      const worker = {
        id,
        hostId,
        hostname: hostname(),
        taskQueue: config.taskQueue,
        harnesses: harnesses.map(({ id, activity, threadId }) => ({ id, activity, threadId })),
        manifest: { ...manifest },
        startedAt: store.now(),
      };
      const report = async (): Promise<void> => {
        const asked = await reportWorker(store, worker, { maxGapMs: config.hostTimeoutMs / 2 });
        if (asked && !draining) log.info({ host_id: hostId }, "runner.draining");
        draining = asked;
      };
      // On SQLite nothing depends on the row, and a frozen process may hold the write lock.
      if (store.shared) await report();
      void repeat("presence", reportEveryMs, report);
      if (!store.shared) return;
      void repeat("leftovers", reportEveryMs, () => clearLeftovers(services));
      void repeat("errands", ERRAND_POLL_MS, () => runErrands(store, hostId, discard));
    },

    async stop(options) {
      if (stopped.signal.aborted) return;
      stopped.abort();
      await reportStop(store, id, options).catch(warn("presence"));
    },
  };
}
