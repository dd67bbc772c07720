// The discards that are changing files now. One keeps turns and other discards out of its directory while it lives.
import type { ChangeProgress } from "../api/review.js";
import { LIMITS } from "../domain/limits.js";
import { isWithin } from "../domain/paths.js";
import { addMs } from "../domain/time.js";
import { insertRow, rows } from "./database/rows.js";
import type { Reader, Store, Transaction } from "./store.js";

const silentBefore = (now: string): string => addMs(now, -LIMITS.review.discardSilenceMs);

/** The execution whose changes are being discarded in this directory, one inside it or one around it. */
export async function findDiscardIn(reader: Reader, dir: string, now: string): Promise<string | undefined> {
  const alive = await rows(reader, "discards", { aliveAt: [">=", silentBefore(now)] }).pick("executionId", "path");
  return alive.find(({ path }) => isWithin(dir, path) || isWithin(path, dir))?.executionId;
}

/** Comes before a directory is taken. Their processes have died, or will find at their next sign of life that they must stop. */
export const removeSilentDiscards = (tx: Transaction) =>
  rows(tx, "discards", { aliveAt: ["<", silentBefore(tx.now)] }).delete();

export async function addDiscard(tx: Transaction, executionId: string, path: string): Promise<string> {
  const id = tx.newId("msg");
  await insertRow(tx, "discards", { id, executionId, path, aliveAt: tx.now, stage: "checking", done: 0, total: 0 });
  return id;
}

/** False if the discard has been taken for dead. */
export const renewDiscard = (tx: Transaction, id: string, progress?: ChangeProgress) =>
  rows(tx, "discards", { id }).tryUpdate({ ...progress, aliveAt: tx.now });

export const removeDiscard = (tx: Transaction, id: string) => rows(tx, "discards", { id }).delete();

export async function findDiscardProgress(store: Store, executionId: string): Promise<ChangeProgress | undefined> {
  const alive = rows(store, "discards", { executionId, aliveAt: [">=", silentBefore(store.now())] });
  return (await alive.pick("stage", "done", "total"))[0];
}

export function hasLiveDiscard(tx: Transaction, sessionId: string): Promise<boolean> {
  const executions = rows(tx, "executions", { sessionId }).query().select("id");
  return rows(tx, "discards", { executionId: ["in", executions], aliveAt: [">=", silentBefore(tx.now)] }).exists();
}
