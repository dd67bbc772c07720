import { sql } from "kysely";
import { rows } from "./database/rows.js";
import { currentExecutions } from "./executions.js";
import type { Reader, Store, Transaction } from "./store.js";

/** What is waiting, in the whole store. Each `since` is the time of the oldest, or null if there is none. */
export async function measureBacklog(reader: Reader) {
  const count = sql<number>`count(*)`.as("count");
  const since = (column: string) => sql<string | null>`min(${sql.ref(column)})`.as("since");
  const pending = rows(reader, "offers", { closedAt: null }).query().select(count);
  const mayHaveRun = rows(reader, "calls", { mayHaveRun: true }).query().select("id");
  const open = rows(reader, "executions", { endedAt: null }).query();
  const runnable = currentExecutions(reader).where("phase", "in", ["PENDING", "IN_PROGRESS"]);
  // One that waits until a given time is not at a standstill.
  const stillSince = sql<string | null>`min(moved_at) filter (where wait not like '%"until":"%')`.as("since");
  const signals = rows(reader, "outbox", { kind: "signal" }).query();
  return {
    approvals: await pending.select(since("createdAt")).executeTakeFirstOrThrow(),
    /** The pending approvals of calls that may have run. */
    unknown: await pending.where("callId", "in", mayHaveRun).executeTakeFirstOrThrow(),
    open: await open.select(["phase", count]).groupBy("phase").execute(),
    /** The executions that have or need a worker, and the oldest of their last signs of life. */
    runnable: await runnable.select([count, stillSince]).executeTakeFirstOrThrow(),
    signals: await signals.select(since("createdAt")).executeTakeFirstOrThrow(),
  };
}

export const loadCounters = async (reader: Reader) =>
  new Map((await rows(reader, "counters").list()).map(({ series, total }) => [series, total]));

export async function addToCounters(store: Store, amounts: ReadonlyMap<string, number>): Promise<void> {
  // In one order, so that two workers cannot each hold a row that the other waits for.
  const totals = [...amounts].sort(([a], [b]) => (a < b ? -1 : 1)).map(([series, total]) => ({ series, total }));
  const added = { total: sql<number>`counters.total + excluded.total` };
  const add = ({ db }: Transaction) => {
    const insert = db.insertInto("counters").values(totals);
    return insert.onConflict((conflict) => conflict.column("series").doUpdateSet(added)).execute();
  };
  await store.write(add, { synced: false, scope: "counters" });
}
