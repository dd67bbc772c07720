import { z } from "zod";
import type { ExecutionRecord } from "../domain/execution.js";
import type { SessionRecord, SpanRecord } from "../domain/records.js";
import { toRow } from "./database/rows.js";
import type { LockedExecution } from "./locked-execution.js";
import type { ChangeDecisionRecord } from "./records.js";
import type { Reader } from "./store.js";
import { listWorkspaceHolders } from "./workspaces.js";

export function findOpenSpan({ db }: Reader, executionId: string): Promise<SpanRecord | undefined> {
  return db
    .selectFrom("spans")
    .selectAll()
    .where("executionId", "=", executionId)
    .where("endedAt", "is", null)
    .executeTakeFirst();
}

/** True after a turn was cut off: the next one carries its span on, so that no change falls between the two. */
export const hasOpenSpan = async (reader: Reader, executionId: string): Promise<boolean> =>
  (await findOpenSpan(reader, executionId)) !== undefined;

export async function openSpan(
  { db, session, execution, now }: LockedExecution,
  snapshotBefore: string,
): Promise<void> {
  const span: SpanRecord = {
    executionId: execution.id,
    sessionId: session.id,
    lease: session.lease,
    turnSeq: execution.turnSeq,
    snapshotBefore,
    snapshotAfter: null,
    startedAt: now,
    endedAt: null,
    detail: null,
  };
  await db.insertInto("spans").values(toRow(span)).execute();
}

export async function closeSpan(
  { db, execution, now }: LockedExecution,
  snapshotAfter: string | null,
  detail: SpanRecord["detail"] = null,
): Promise<void> {
  await db
    .updateTable("spans")
    .set(toRow({ snapshotAfter, detail, endedAt: now }))
    .where("executionId", "=", execution.id)
    .where("endedAt", "is", null)
    .execute();
}

/** The snapshots that any span of this directory names. */
export async function listRecordedSnapshots({ db }: Reader, workspaceDir: string | undefined): Promise<string[]> {
  const spans = await db
    .selectFrom("spans")
    .innerJoin("sessions", "sessions.id", "spans.sessionId")
    .select(["snapshotBefore", "snapshotAfter"])
    .where("workspaceDir", "=", workspaceDir ?? "")
    .execute();
  return spans.flatMap(({ snapshotBefore, snapshotAfter }) => [snapshotBefore, snapshotAfter ?? snapshotBefore]);
}

const decidedFileSchema = z.object({
  path: z.string(),
  /** Where the decided edits begin: at the starts of the spans with these leases, and at the saves with these positions. */
  leases: z.array(z.int()),
  saves: z.array(z.int()).optional(),
  /** What a discard found on disk, where that is not what the last of the edits left. */
  found: z.object({ mode: z.string(), oid: z.string() }).nullable().optional(),
});

const detailSchema = z.object({
  /** The order among the execution's decisions, from 1. */
  position: z.int(),
  files: z.array(decidedFileSchema),
});

export type DecidedFile = z.infer<typeof decidedFileSchema>;
export type FileDecision = z.infer<typeof detailSchema> & Pick<ChangeDecisionRecord, "action">;

/** The spans of the session's executions up to and including this one, oldest first. */
export function listSpansUpTo({ db }: Reader, { sessionId, position }: ExecutionRecord): Promise<SpanRecord[]> {
  return db
    .selectFrom("spans")
    .innerJoin("executions", "executions.id", "spans.executionId")
    .selectAll("spans")
    .where("spans.sessionId", "=", sessionId)
    .where("executions.position", "<=", position)
    .orderBy("spans.lease")
    .execute();
}

export function listSpans({ db }: Reader, executionId: string): Promise<SpanRecord[]> {
  return db.selectFrom("spans").selectAll().where("executionId", "=", executionId).orderBy("lease").execute();
}

/** Oldest first. */
export async function listFileDecisions({ db }: Reader, executionId: string): Promise<FileDecision[]> {
  const rows = await db.selectFrom("changeDecisions").selectAll().where("executionId", "=", executionId).execute();
  return rows
    .map(({ action, detail }) => ({ action, ...detailSchema.parse(detail) }))
    .sort((a, b) => a.position - b.position);
}

export async function addFileDecision(
  locked: LockedExecution,
  actorName: string,
  decision: FileDecision,
): Promise<void> {
  const { action, position, files } = decision;
  const record: ChangeDecisionRecord = {
    id: locked.newId("msg"),
    orgId: locked.execution.orgId,
    executionId: locked.execution.id,
    action,
    detail: { paths: files.map(({ path }) => path), position, files },
    actorName,
    createdAt: locked.now,
  };
  await locked.db.insertInto("changeDecisions").values(toRow(record)).execute();
}

/** Only the first call for an execution counts. */
export async function recordFirstCommits(
  { db, execution }: LockedExecution,
  detail: Record<string, string | null>,
): Promise<void> {
  await db
    .insertInto("firstCommits")
    .values(toRow({ executionId: execution.id, detail }))
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

export async function loadFirstCommits(
  { db }: Reader,
  executionId: string,
): Promise<Record<string, string | null> | undefined> {
  return (
    await db.selectFrom("firstCommits").select("detail").where("executionId", "=", executionId).executeTakeFirst()
  )?.detail;
}

/** An execution, of any session, whose turn may be changing the session's workspace now. */
export async function findExecutionAtWork(reader: Reader, session: SessionRecord): Promise<string | undefined> {
  const { id, workspaceDir } = session;
  const own = await reader.db
    .selectFrom("executions")
    .select("id")
    .where("sessionId", "=", id)
    .where("turnOpen", "=", true)
    .executeTakeFirst();
  return own?.id ?? (workspaceDir ? (await listWorkspaceHolders(reader, workspaceDir))[0] : undefined);
}

/** What was asked and answered in the session up to and including this execution, oldest first. */
export function listExchangesUpTo(
  { db }: Reader,
  { sessionId, position }: ExecutionRecord,
): Promise<{ id: string; message: string; result: string | null; model: string | null }[]> {
  return db
    .selectFrom("executions")
    .innerJoin("executionInputs", "executionInputs.executionId", "executions.id")
    .select(["executions.id", "message", "result", "model"])
    .where("sessionId", "=", sessionId)
    .where("position", "<=", position)
    .orderBy("position")
    .execute();
}
