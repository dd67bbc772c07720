// When agents may have changed a directory, going by the journal of every session that worked there.
import { dirname } from "node:path";
import { sql } from "kysely";
import type { Queries } from "./database.js";

/** Any other tool, one that is added later too, is taken to change files. */
const READING_TOOLS = ["read_file", "ls", "glob", "grep", "read_output", "web_fetch", "task", "write_todos"];

const ancestors = (dir: string): string[] => (dirname(dir) === dir ? [dir] : [dir, ...ancestors(dirname(dir))]);

/**
 * When the first call was made that may have changed `dir` at or after the time `after`; undefined if none can have.
 * A command's background processes live until its execution ends.
 */
export async function firstChangingCall(db: Queries, dir: string, after: string): Promise<string | undefined> {
  const row = await db
    .selectFrom("sessions")
    .innerJoin("executions", "executions.sessionId", "sessions.id")
    .innerJoin("calls", "calls.executionId", "executions.id")
    .select((query) => query.fn.min<string | null>("calls.createdAt").as("at"))
    .where(({ or, eb }) =>
      or([
        eb("sessions.workspaceDir", "in", ancestors(dir)),
        eb(sql`substr(${sql.ref("sessions.workspaceDir")}, 1, ${sql.lit([...dir].length + 1)})`, "=", `${dir}/`),
      ]),
    )
    .where(({ or, eb }) => or([eb("executions.endedAt", "is", null), eb("executions.endedAt", ">=", after)]))
    .where("calls.runNumber", ">", 0)
    .where("calls.tool", "not in", READING_TOOLS)
    .where(({ or, eb }) =>
      or([eb("calls.updatedAt", ">=", after), eb("calls.state", "=", "running"), eb("calls.tool", "=", "execute")]),
    )
    .executeTakeFirst();
  return row?.at ?? undefined;
}

/** A deleted session takes its journal with it. */
export async function wasSessionDeleted(db: Queries, after: string): Promise<boolean> {
  const deleted = db.selectFrom("deletedSessions").select("id").where("deletedAt", ">=", after).limit(1);
  return (await deleted.executeTakeFirst()) !== undefined;
}

/** A fork begins with files that another session's agent may have written. */
export async function isFork(db: Queries, sessionId: string): Promise<boolean> {
  const forks = db.selectFrom("audit").select("id").where("action", "=", "fork");
  const own = forks.where((row) => row(row.cast<string>("detail", "text"), "like", `%${sessionId}%`));
  return (await own.limit(1).executeTakeFirst()) !== undefined;
}
