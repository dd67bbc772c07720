import { z } from "zod";
import type { ExecutionRecord } from "../domain/execution.js";
import type { SessionRecord, SpanRecord } from "../domain/records.js";
import { insertRow, rows } from "./database/rows.js";
import type { LockedExecution } from "./locked-execution.js";
import type { ChangeDecisionRecord } from "./records.js";
import type { Reader } from "./store.js";
import { listWorkspaceHolders } from "./workspaces.js";

export const findOpenSpan = (reader: Reader, executionId: string) =>
  rows(reader, "spans", { executionId, endedAt: null }).find();

/** True after a turn was cut off: the next one carries its span on, so that no change falls between the two. */
export const hasOpenSpan = (reader: Reader, executionId: string) =>
  rows(reader, "spans", { executionId, endedAt: null }).exists();

export const openSpan = (locked: LockedExecution, snapshotBefore: string) =>
  insertRow(locked, "spans", {
    executionId: locked.execution.id,
    sessionId: locked.session.id,
    lease: locked.session.lease,
    turnSeq: locked.execution.turnSeq,
    snapshotBefore,
    snapshotAfter: null,
    startedAt: locked.now,
    endedAt: null,
    detail: null,
  });

export function closeSpan(locked: LockedExecution, snapshotAfter: string | null, detail: SpanRecord["detail"] = null) {
  const open = rows(locked, "spans", { executionId: locked.execution.id, endedAt: null });
  return open.update({ snapshotAfter, detail, endedAt: locked.now });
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

export const listSpans = (reader: Reader, executionId: string) => rows(reader, "spans", { executionId }).list("lease");

/** Oldest first. */
export async function listFileDecisions(reader: Reader, executionId: string): Promise<FileDecision[]> {
  return (await rows(reader, "changeDecisions", { executionId }).list())
    .map(({ action, detail }) => ({ action, ...detailSchema.parse(detail) }))
    .sort((a, b) => a.position - b.position);
}

export const addFileDecision = (
  locked: LockedExecution,
  actorName: string,
  { action, position, files }: FileDecision,
) =>
  insertRow(locked, "changeDecisions", {
    id: locked.newId("msg"),
    orgId: locked.execution.orgId,
    executionId: locked.execution.id,
    action,
    detail: { paths: files.map(({ path }) => path), position, files },
    actorName,
    createdAt: locked.now,
  });

/** Only the first call for an execution counts. */
export const recordFirstCommits = (locked: LockedExecution, detail: Record<string, string | null>) =>
  insertRow(locked, "firstCommits", { executionId: locked.execution.id, detail }, "keep");

export const loadFirstCommits = (reader: Reader, executionId: string) =>
  rows(reader, "firstCommits", { executionId }).value("detail");

/** An execution, of any session, whose turn may be changing the session's workspace now. */
export async function findExecutionAtWork(reader: Reader, session: SessionRecord): Promise<string | undefined> {
  const own = await rows(reader, "executions", { sessionId: session.id, turnOpen: true }).value("id");
  return own ?? (session.workspaceDir ? (await listWorkspaceHolders(reader, session.workspaceDir))[0] : undefined);
}
