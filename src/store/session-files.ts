// What the file tools know of a session's files, and what they saved before changing them.
import { digestOf } from "../domain/ids.js";
import type { SaveRecord } from "../domain/records.js";
import type { LockedExecution } from "./locked-execution.js";
import type { Reader } from "./store.js";

/** The version of the file that the model last read or wrote. */
export async function loadSeenVersion({ db }: Reader, sessionId: string, path: string): Promise<string | undefined> {
  const files = db.selectFrom("sessionFiles").select("seenVersion").where("sessionId", "=", sessionId);
  return (await files.where("pathDigest", "=", digestOf(path)).executeTakeFirst())?.seenVersion ?? undefined;
}

export async function recordFile(
  { db, session }: LockedExecution,
  path: string,
  facts: { seenVersion: string } | { written: true },
): Promise<void> {
  await db
    .insertInto("sessionFiles")
    .values({ sessionId: session.id, pathDigest: digestOf(path), path, seenVersion: null, written: false, ...facts })
    .onConflict((conflict) => conflict.columns(["sessionId", "pathDigest"]).doUpdateSet(facts))
    .execute();
}

/** The workspace-relative paths that a file tool has written in this session. */
export async function loadWrittenPaths({ db }: Reader, sessionId: string): Promise<string[]> {
  const files = db.selectFrom("sessionFiles").select("path").where("sessionId", "=", sessionId);
  return (await files.where("written", "=", true).execute()).map(({ path }) => path);
}

export async function addSave(
  { db, execution, now }: LockedExecution,
  save: Pick<SaveRecord, "lease" | "kind" | "tree">,
): Promise<void> {
  const last = await db
    .selectFrom("savedFiles")
    .select((row) => row.fn.max("position").as("position"))
    .where("executionId", "=", execution.id)
    .executeTakeFirst();
  const position = (last?.position ?? 0) + 1;
  await db
    .insertInto("savedFiles")
    .values({ ...save, executionId: execution.id, position, savedAt: now })
    .execute();
}

/** Oldest first. */
export function loadSaves({ db }: Reader, executionId: string): Promise<SaveRecord[]> {
  return db.selectFrom("savedFiles").selectAll().where("executionId", "=", executionId).orderBy("position").execute();
}
