import type { EventBody } from "../api/events.js";
import { HoldfastError } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import type { SessionRecord } from "../domain/records.js";
import { toRow } from "./database/columns.js";
import { rows } from "./database/rows.js";
import type { Records } from "./records.js";
import type { Store, Transaction, WriteOptions } from "./store.js";

const EVENTS_PER_INSERT = 100;

/** An execution inside a transaction that has its session to itself. Every change to one goes through here. */
export interface LockedExecution extends Transaction {
  readonly session: SessionRecord;
  readonly execution: ExecutionRecord;
  update(changes: Partial<ExecutionRecord>): void;
  updateSession(changes: Partial<SessionRecord>): void;
  emit(event: EventBody): void;
}

export async function lockSession(tx: Transaction, sessionId: string): Promise<SessionRecord> {
  const query = tx.db.selectFrom("sessions").selectAll().where("id", "=", sessionId);
  // A SQLite transaction already excludes every other writer.
  const session = await (tx.dialect === "postgres" ? query.forUpdate() : query).executeTakeFirst();
  if (!session) throw new HoldfastError("not_found", `There is no session ${sessionId}.`);
  return session;
}

export interface ExecutionRef {
  sessionId: string;
  executionId: string;
}

export async function lockExecution<Result>(
  tx: Transaction,
  { sessionId, executionId }: ExecutionRef,
  work: (locked: LockedExecution) => Promise<Result> | Result,
): Promise<Result> {
  const session = await lockSession(tx, sessionId);
  const execution = await rows(tx, "executions", { id: executionId }).load();
  const changes: Partial<ExecutionRecord> = {};
  const sessionChanges: Partial<SessionRecord> = {};
  const events: Records["events"][] = [];
  const update = (more: Partial<ExecutionRecord>): void => {
    Object.assign(changes, more);
    Object.assign(execution, more);
  };

  const result = await work({
    ...tx,
    session,
    execution,
    update,
    updateSession(more) {
      Object.assign(sessionChanges, more);
      Object.assign(session, more);
    },
    emit(body) {
      update({ lastEventId: execution.lastEventId + 1, movedAt: tx.now });
      events.push({ executionId, id: execution.lastEventId, at: tx.now, body });
    },
  });

  while (events.length > 0)
    await tx.db.insertInto("events").values(events.splice(0, EVENTS_PER_INSERT).map(toRow)).execute();
  if (Object.keys(changes).length > 0) await rows(tx, "executions", { id: executionId }).update(changes);
  if (Object.keys(sessionChanges).length > 0) await rows(tx, "sessions", { id: sessionId }).update(sessionChanges);
  return result;
}

export function writeExecution<Result>(
  store: Store,
  ref: ExecutionRef,
  work: (locked: LockedExecution) => Promise<Result> | Result,
  options?: WriteOptions,
): Promise<Result> {
  return store.write((tx) => lockExecution(tx, ref, work), { ...options, scope: ref.sessionId });
}

export const toExecutionRef = (execution: Pick<ExecutionRecord, "id" | "sessionId">): ExecutionRef => ({
  sessionId: execution.sessionId,
  executionId: execution.id,
});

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

export const leaseLost = ({ number, sessionId }: Lease): HoldfastError =>
  new HoldfastError("lease_lost", `A later attempt has taken over from lease ${number} of ${sessionId}.`);

/** The only way in which a turn writes. The lease is checked in the transaction that it guards. */
export function fencedWrites(store: Store, lease: Lease): FencedWrite {
  const checked = (locked: LockedExecution): LockedExecution => {
    if (locked.session.lease !== lease.number || !locked.execution.turnOpen) throw leaseLost(lease);
    return locked;
  };
  return (work, options) => writeExecution(store, lease, (locked) => work(checked(locked)), options);
}
