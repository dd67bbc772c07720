import type { SignalName } from "../domain/temporal-names.js";
import { addMs } from "../domain/time.js";
import { toRow } from "./database/rows.js";
import type { LockedExecution } from "./locked-execution.js";
import type { NotifyMessage, OutboxMessage, OutboxRecord } from "./records.js";
import type { Store, Transaction } from "./store.js";

export async function enqueue(tx: Transaction, payload: OutboxMessage): Promise<void> {
  const record: OutboxRecord = {
    id: tx.newId("obx"),
    kind: payload.kind,
    payload,
    attempts: 0,
    dueAt: tx.now,
    createdAt: tx.now,
  };
  await tx.db.insertInto("outbox").values(toRow(record)).execute();
}

export async function enqueueSignal(locked: LockedExecution, signal: SignalName, turnSeq?: number): Promise<void> {
  if (locked.session.driver !== "workflow") return;
  await enqueue(locked, {
    kind: "signal",
    signal,
    sessionId: locked.session.id,
    executionId: locked.execution.id,
    turnSeq,
  });
}

export async function enqueueNotice(
  locked: LockedExecution,
  event: NotifyMessage["event"],
  offerIds: string[] = [],
): Promise<void> {
  if (locked.session.driver !== "workflow") return;
  await enqueue(locked, {
    kind: "notify",
    event,
    orgId: locked.session.orgId,
    executionId: locked.execution.id,
    offerIds,
  });
}

/** Takes due messages for `holdMs`. One that is neither removed nor put off by then is due again. */
export async function takeDueMessages(
  store: Store,
  { kind, limit, holdMs }: { kind: OutboxMessage["kind"]; limit: number; holdMs: number },
): Promise<OutboxRecord[]> {
  const due = await store.db
    .selectFrom("outbox")
    .select("id")
    .where("kind", "=", kind)
    .where("dueAt", "<=", store.now())
    .orderBy("dueAt")
    .limit(limit)
    .execute();
  if (due.length === 0) return [];
  const ids = due.map(({ id }) => id);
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
export async function removeMessage({ db }: Transaction, id: string): Promise<boolean> {
  return (await db.deleteFrom("outbox").where("id", "=", id).returning("id").executeTakeFirst()) !== undefined;
}

export async function postponeMessage(tx: Transaction, id: string, delayMs: number): Promise<void> {
  await tx.db
    .updateTable("outbox")
    .set({ dueAt: addMs(tx.now, delayMs) })
    .where("id", "=", id)
    .execute();
}

/** Clears what was queued for receivers that the operator has since removed. */
export async function dropWebhooksBefore(store: Store, time: string): Promise<void> {
  await store.write(
    (tx) => tx.db.deleteFrom("outbox").where("kind", "like", "webhook:%").where("createdAt", "<", time).execute(),
    { synced: false },
  );
}
