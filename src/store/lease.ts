import { HoldfastError } from "../domain/errors.js";
import type { WriteOptions } from "./database.js";
import { type ExecutionRef, type LockedExecution, writeExecution } from "./locked-execution.js";
import type { Store } from "./store.js";

/** One attempt's right to write for a session. The next attempt takes a higher number, which ends this one's. */
export interface Lease extends ExecutionRef {
  number: number;
}

export type FencedWrite = <Result>(
  work: (locked: LockedExecution) => Promise<Result> | Result,
  options?: WriteOptions,
) => Promise<Result>;

/** Writes with the attempt's next write, or by itself after a while. Only for what a crash may lose. */
export type DeferredWrite = (
  work: (locked: LockedExecution) => Promise<void> | void,
  options?: { isWatched?: boolean },
) => void;

export function takeLease(locked: LockedExecution): Lease {
  locked.updateSession({ lease: locked.session.lease + 1 });
  return { sessionId: locked.session.id, executionId: locked.execution.id, number: locked.session.lease };
}

export function leaseLost(lease: Lease): HoldfastError {
  return new HoldfastError(
    "lease_lost",
    `A later attempt has taken over from lease ${lease.number} of ${lease.sessionId}.`,
  );
}

/** The only way in which a turn writes. The lease is checked in the transaction that it guards. */
export function fencedWrites(store: Store, lease: Lease): FencedWrite {
  return (work, options) =>
    writeExecution(
      store,
      lease,
      (locked) => {
        if (locked.session.lease !== lease.number || !locked.execution.turnOpen) throw leaseLost(lease);
        return work(locked);
      },
      options,
    );
}
