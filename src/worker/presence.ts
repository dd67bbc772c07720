import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Manifest } from "../config/manifest.js";
import { messageOf } from "../domain/errors.js";
import type { WorkerHarness } from "../domain/fleet.js";
import { randomId } from "../domain/ids.js";
import { reportStop, reportWorker } from "../store/workers.js";
import type { Services } from "../turn/attempt.js";

const REPORTS_PER_HOST_TIMEOUT = 12;

export interface Presence {
  stop(options: { forGood: boolean }): Promise<void>;
}

/** Keeps this worker's row in the store fresh. Where other hosts read it, it is there once this resolves. */
export async function reportPresence(
  { store, config, hostId, log }: Services,
  { harnesses, manifest }: { harnesses: readonly WorkerHarness[]; manifest: Manifest },
): Promise<Presence> {
  const worker = {
    id: randomId("hst").replace("hst", "wrk"),
    hostId,
    hostname: hostname(),
    taskQueue: config.taskQueue,
    harnesses: harnesses.map(({ id, activity, threadId }) => ({ id, activity, threadId })),
    manifest: { ...manifest },
    startedAt: store.now(),
  };
  const warn = (error: unknown): void => log.warn({ error: messageOf(error) }, "presence.failed");
  const report = () => reportWorker(store, worker, { maxGapMs: config.hostTimeoutMs / 2 });
  const stopped = new AbortController();
  const { signal } = stopped;

  if (store.shared) await report();
  (async () => {
    for (;;) {
      await report().catch(warn);
      await sleep(config.hostTimeoutMs / REPORTS_PER_HOST_TIMEOUT, undefined, { signal });
    }
  })().catch(() => {});

  return {
    async stop(options) {
      stopped.abort();
      await reportStop(store, worker.id, options).catch(warn);
    },
  };
}
