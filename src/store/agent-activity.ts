// When agents may have changed a directory, going by the journal of every session that worked there.

import { sql } from "kysely";
import { computeDigest } from "../domain/ids.js";
import { withAncestors } from "../domain/paths.js";
import type { SessionRecord } from "../domain/records.js";
import type { Queries } from "./database/columns.js";
import { insertRow } from "./database/rows.js";
import type { Reader, Transaction } from "./store.js";

/** Whether the directory in `column` is `dir`, holds it or lies in it. */
const overlaps = (column: string, dir: string) =>
  sql<boolean>`(${sql.ref(column)} in (${sql.join(withAncestors(dir))})
    or substr(${sql.ref(column)}, 1, ${sql.lit([...dir].length + 1)}) = ${`${dir}/`})`;

/** Hides the names in a path, and keeps what lies in what. */
const hideNames = (dir: string): string => dir.replace(/[^/]+/g, (name) => computeDigest(name).slice(0, 12));

/** A tool that is not among `harmlessTools` is taken to change files. */
const changingCalls = (db: Queries, harmlessTools: readonly string[]) =>
  db
    .selectFrom("sessions")
    .innerJoin("executions", "executions.sessionId", "sessions.id")
    .innerJoin("calls", "calls.executionId", "executions.id")
    .where("calls.runNumber", ">", 0)
    .where("calls.tool", "not in", harmlessTools)
    .select((query) => query.fn.min<string | null>("calls.createdAt").as("beganAt"));

/**
 * When the first call was made that may have changed `dir` at or after the time `after`; undefined if none can have.
 * A command's background processes live until its execution ends.
 */
export async function firstChangingCall(
  { db }: Reader,
  dir: string,
  after: string,
  harmlessTools: readonly string[],
): Promise<string | undefined> {
  const journalled = await changingCalls(db, harmlessTools)
    .where(overlaps("sessions.workspaceDir", dir))
    .where((row) => row("executions.endedAt", "is", null).or("executions.endedAt", ">=", after))
    .where((row) => row("updatedAt", ">=", after).or("state", "=", "running").or("tool", "=", "execute"))
    .executeTakeFirst();
  // Asked second, so that a session that is deleted in between is still found.
  const deleted = await db
    .selectFrom("pastChanges")
    .select((query) => query.fn.min<string | null>("beganAt").as("beganAt"))
    .where("endedAt", ">=", after)
    .where(overlaps("place", hideNames(dir)))
    .executeTakeFirst();
  return [journalled, deleted].flatMap((row) => row?.beganAt ?? []).sort()[0];
}

/** A deleted session takes its journal with it, but what it wrote in a user's own directory stays. */
export async function keepChangeTimes(
  tx: Transaction,
  session: SessionRecord,
  harmlessTools: readonly string[],
): Promise<void> {
  if (session.workspace.kind === "managed" || !session.workspaceDir) return;
  const { beganAt, endedAt } = await changingCalls(tx.db, harmlessTools)
    .select((query) => query.fn.max<string | null>("executions.endedAt").as("endedAt"))
    .where("sessions.id", "=", session.id)
    .executeTakeFirstOrThrow();
  if (!beganAt || !endedAt) return;
  await insertRow(tx, "pastChanges", { place: hideNames(session.workspaceDir), beganAt, endedAt });
}

/** A fork begins with files that another session's agent may have written. */
export async function isFork({ db }: Reader, sessionId: string): Promise<boolean> {
  const forks = db.selectFrom("audit").select("id").where("action", "=", "fork");
  const own = forks.where((row) => row(row.cast<string>("detail", "text"), "like", `%${sessionId}%`));
  return (await own.limit(1).executeTakeFirst()) !== undefined;
}
