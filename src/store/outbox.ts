import type { SignalName } from "../domain/temporal-names.js";
import { addMs } from "../domain/time.js";
import { insertRow, rows } from "./database/rows.js";
import type { LockedExecution } from "./locked-execution.js";
import type { NotifyMessage, OutboxMessage, OutboxRecord } from "./records.js";
import type { Store, Transaction } from "./store.js";

export function enqueue(tx: Transaction, payload: OutboxMessage): Promise<void> {
  const message = { id: tx.newId("obx"), kind: payload.kind, payload };
  return insertRow(tx, "outbox", { ...message, attempts: 0, dueAt: tx.now, createdAt: tx.now });
}

export async function enqueueSignal(locked: LockedExecution, signal: SignalName, turnSeq?: number): Promise<void> {
  const { session, execution } = locked;
  if (session.driver !== "workflow") return;
  await enqueue(locked, { kind: "signal", signal, sessionId: session.id, executionId: execution.id, turnSeq });
}

export async function enqueueNotice(locked: LockedExecution, event: NotifyMessage["event"], offerIds: string[] = []) {
  const { session, execution } = locked;
  if (session.driver !== "workflow") return;
  await enqueue(locked, { kind: "notify", event, orgId: session.orgId, executionId: execution.id, offerIds });
}

/** Takes due messages for `holdMs`. One that is neither removed nor put off by then is due again. */
export async function takeDueMessages(
  store: Store,
  { kind, limit, holdMs }: { kind: OutboxMessage["kind"]; limit: number; holdMs: number },
): Promise<OutboxRecord[]> {
  const due = rows(store, "outbox", { kind, dueAt: ["<=", store.now()] }).pageQuery(["dueAt"], { limit });
  const ids = (await due.select("id").execute()).map(({ id }) => id);
  if (ids.length === 0) return [];
  return store.write(
    (tx) =>
      tx.db
        .updateTable("outbox")
        .set((row) => ({ dueAt: addMs(tx.now, holdMs), attempts: row("attempts", "+", 1) }))
        .where("id", "in", ids)
        .where("dueAt", "<=", tx.now)
        .returningAll()
        .execute(),
    { synced: false, scope: kind },
  );
}

/** False if it was already gone. */
export const removeMessage = (tx: Transaction, id: string) => rows(tx, "outbox", { id }).tryDelete();

export const postponeMessage = (tx: Transaction, id: string, delayMs: number) =>
  rows(tx, "outbox", { id }).update({ dueAt: addMs(tx.now, delayMs) });

/** Clears what was queued for receivers that the operator has since removed. */
export function dropNoticesBefore(store: Store, time: string): Promise<void> {
  return store.write(
    async (tx) => {
      for (const queues of ["webhook:%", "chat:%"] as const)
        await rows(tx, "outbox", { kind: ["like", queues], createdAt: ["<", time] }).delete();
    },
    { synced: false },
  );
}
