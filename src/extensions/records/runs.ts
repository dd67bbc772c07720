// A process lives on some worker, and is stopped from any other through its row.
import { setTimeout as sleep } from "node:timers/promises";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { findSafeMode, findStoppingExtensionRun, mayExtensionRunGoOn } from "../../store/extension-use.js";
import type { LockedExtensions } from "../../store/extensions.js";
import type { ExtensionAddress } from "../../store/records.js";
import type { Store } from "../../store/store.js";
import { fault } from "../fault.js";

const POLL_MS = 100;

export const SAFE_MODE_IS_ON = "Safe mode is on, so no extension runs; an admin can turn it off.";

export async function checkNotInSafeMode(locked: LockedExtensions): Promise<void> {
  if (await findSafeMode(locked, locked.orgId)) throw fault(SAFE_MODE_IS_ON);
}

/** Resolves when somebody has stopped the run, or when `over` aborts. */
export async function whenStopped(store: Store, runId: string, over: AbortSignal): Promise<void> {
  do await sleep(POLL_MS, undefined, { signal: over }).catch(() => {});
  while (!over.aborted && (await mayExtensionRunGoOn(store, runId)));
}

/** Waits until the workers have seen the stopped processes go. */
export async function untilGone(store: Store, of: ExtensionAddress | { orgId: string }): Promise<void> {
  const giveUpAt = performance.now() + LIMITS.extensions.stopMs;
  for (;;) {
    const run = await findStoppingExtensionRun(store, of, store.now());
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
