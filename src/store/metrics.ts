import { sql } from "kysely";
import type { Phase } from "../domain/execution.js";
import { currentExecutions } from "./executions.js";
import type { Reader, Store, Transaction } from "./store.js";

/** What is waiting, in the whole store. Each `since` is the time of the oldest, or null if there is none. */
export interface Backlog {
  approvals: { count: number; since: string | null };
  /** The pending approvals of calls that may have run. */
  unknown: { count: number };
  open: { phase: Phase; count: number }[];
  /** The executions that have or need a worker, and the oldest of their last signs of life. */
  runnable: { count: number; since: string | null };
  signals: { since: string | null };
}

export async function measureBacklog({ db }: Reader): Promise<Backlog> {
  const count = db.fn.countAll<number>().as("count");
  const waiting = db.selectFrom("offers").select(count).where("closedAt", "is", null);
  const approvals = await waiting.select(({ fn }) => fn.min("createdAt").as("since")).executeTakeFirstOrThrow();
  const unknown = await waiting
    .where("callId", "in", db.selectFrom("calls").select("id").where("mayHaveRun", "=", true))
    .executeTakeFirstOrThrow();
  const open = await db
    .selectFrom("executions")
    .select(["phase", count])
    .where("endedAt", "is", null)
    .groupBy("phase")
    .execute();
  const runnable = await currentExecutions({ db })
    .select(({ fn }) => [count, fn.min("movedAt").as("since")])
    .where("phase", "in", ["PENDING", "IN_PROGRESS"])
    .executeTakeFirstOrThrow();
  const signals = await db
    .selectFrom("outbox")
    .select(({ fn }) => fn.min("createdAt").as("since"))
    .where("kind", "=", "signal")
    .executeTakeFirstOrThrow();
  return { approvals, unknown, open, runnable, signals };
}

export async function loadCounters({ db }: Reader): Promise<Map<string, number>> {
  return new Map((await db.selectFrom("counters").selectAll().execute()).map(({ series, total }) => [series, total]));
}

export async function addToCounters(store: Store, amounts: ReadonlyMap<string, number>): Promise<void> {
  // In one order, so that two workers cannot each hold a row that the other waits for.
  const totals = [...amounts].sort(([a], [b]) => (a < b ? -1 : 1)).map(([series, total]) => ({ series, total }));
  const added = { total: sql<number>`counters.total + excluded.total` };
  const add = ({ db }: Transaction) =>
    db
      .insertInto("counters")
      .values(totals)
      .onConflict((conflict) => conflict.column("series").doUpdateSet(added));
  await store.write((tx) => add(tx).execute(), { synced: false, scope: "counters" });
}
