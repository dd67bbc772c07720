// What the probes say. They come without a token, so no message names a path or a host name.
import type { Control } from "../control/control.js";
import { readWorkers } from "../control/monitoring.js";
import { type Failure, HoldfastError } from "../domain/errors.js";
import { findDiskFault } from "../os/disk.js";
import { createStoreProbe } from "../store/open.js";
import type { TemporalLink } from "./background/temporal.js";

export type HealthChecks = ReturnType<typeof createHealthChecks>;

/** No rate limits a probe, so those that come together share one answer. */
const REUSE_MS = 250;

export function createHealthChecks(control: Control, temporal: TemporalLink) {
  const checkStore = createStoreProbe(control.store);
  let recent: Promise<Failure[]> | undefined;

  async function checkReady(): Promise<void> {
    await checkStore();
    // Before Temporal, which in local mode fails when this disk does.
    const fault = await findDiskFault(control.home, "the control plane's home");
    if (fault) throw new HoldfastError(fault.code, fault.message);
    await temporal.check();
  }

  async function check(): Promise<Failure[]> {
    await checkReady();
    const live = (await readWorkers(control)).filter(({ state }) => state === "live");
    // A worker that was killed still counts as live for a while, so the latest to report speaks for its host.
    const byReport = live.toSorted((a, b) => a.last_seen_at.localeCompare(b.last_seen_at));
    const hosts = [...new Map(byReport.map(({ host_id, error }) => [host_id, error]))];
    const faults = hosts.flatMap(([id, error]) => (error ? { ...error, message: `Host ${id}: ${error.message}` } : []));
    const [first] = faults;
    if (first && faults.length === hosts.length) throw new HoldfastError(first.code, first.message);
    return faults;
  }

  return {
    /** Rejects, with the cause, unless this control plane can take work. */
    checkReady,
    /** Also rejects when every host has a fault. Otherwise resolves to the faults that some have. */
    check: () => (recent ??= check().finally(() => setTimeout(() => (recent = undefined), REUSE_MS).unref())),
  };
}
