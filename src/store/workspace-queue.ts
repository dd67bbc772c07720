// The executions that are due for a turn in a directory and do not hold its lock yet, in the order that they became due.
import { sql } from "kysely";
import { withAncestors } from "../domain/paths.js";
import { addMs } from "../domain/time.js";
import { currentExecutions } from "./executions.js";
import type { LockedExecution } from "./locked-execution.js";
import { enqueue } from "./outbox.js";
import type { Reader } from "./store.js";

/** A user's own workflow may have ended unseen, so its execution keeps its place only while it goes on asking. */
const ASKED_WITHIN_MS = 15_000;

/** The queue for this directory, those inside it and those around it. */
export function queueFor(reader: Reader, dir: string, now: string) {
  return currentExecutions(reader)
    .innerJoin("sessions", "sessions.id", "executions.sessionId")
    .select(["executions.id", "sessionId", "driver", "queuedDir", "wait"])
    .where("queuedAt", "is not", null)
    .where((row) =>
      // "0" is the character after "/".
      row("queuedDir", "in", withAncestors(dir)).or(row("queuedDir", ">", `${dir}/`).and("queuedDir", "<", `${dir}0`)),
    )
    .where((row) => row("driver", "=", "workflow").or("movedAt", ">", addMs(now, -ASKED_WITHIN_MS)))
    .orderBy("queuedAt")
    .orderBy("executions.id");
}

/**
 * Comes before a look at locks or the queue, so that of one who begins to wait and one who leaves, one sees the other.
 * SQLite's write lock does this by itself.
 */
export async function lockQueue(locked: LockedExecution): Promise<void> {
  if (locked.dialect !== "postgres") return;
  // Two managed workspaces never overlap, so only a user's directory has to look while nobody else does.
  const lock = locked.session.workspace.kind === "managed" ? "pg_advisory_xact_lock_shared" : "pg_advisory_xact_lock";
  await sql`select ${sql.raw(lock)}(hashtext(current_schema()), hashtext('workspace locks'))`.execute(locked.db);
}

/** Keeps a place that the execution has already. */
export function joinQueue(locked: LockedExecution, dir: string): void {
  locked.update({ queuedDir: dir, queuedAt: locked.execution.queuedAt ?? locked.now });
}

/**
 * Takes a place as a turn becomes due, since turns reach their workers in any order. Nobody else is likely to want a
 * managed workspace, and nothing says that a user's own workflow will come.
 */
export function reservePlace(locked: LockedExecution): void {
  const { workspace, driver } = locked.session;
  if (workspace.kind === "directory" && driver === "workflow" && !locked.execution.wait)
    joinQueue(locked, workspace.path);
}

export async function leaveQueue(locked: LockedExecution): Promise<void> {
  const { queuedDir } = locked.execution;
  if (queuedDir === null) return;
  locked.update({ queuedDir: null, queuedAt: null });
  await wakeQueue(locked, queuedDir);
}

/** Wakes the first who waits for each directory that may now be free. The signal is stored with what freed it. */
export async function wakeQueue(locked: LockedExecution, dir: string): Promise<void> {
  await lockQueue(locked);
  const others = await queueFor(locked, dir, locked.now).where("executions.id", "!=", locked.execution.id).execute();
  const firsts = new Map(others.toReversed().map((other) => [other.queuedDir, other]));
  for (const { id: executionId, sessionId, driver, wait } of firsts.values()) {
    if (wait && driver === "workflow")
      await enqueue(locked, { kind: "signal", signal: "reinvoke", sessionId, executionId });
  }
}
