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

export const openSpan = (locked: LockedExecution, snapshotBefore: string, startedAt = locked.now) =>
  insertRow(locked, "spans", {
    executionId: locked.execution.id,
    sessionId: locked.session.id,
    lease: locked.session.lease,
    turnSeq: locked.execution.turnSeq,
    snapshotBefore,
    snapshotAfter: null,
    startedAt,
    endedAt: null,
    detail: null,
  });

/** Opens a span where the execution's last one ended, so that it has what changed in between. */
export async function continueLastSpan(locked: LockedExecution): Promise<void> {
  const last = (await listSpans(locked, locked.execution.id)).at(-1);
  if (last?.snapshotAfter && last.endedAt) await openSpan(locked, last.snapshotAfter, last.endedAt);
}

export const addUnattendedSpan = (
  locked: LockedExecution,
  span: Pick<SpanRecord, "lease" | "snapshotBefore" | "snapshotAfter" | "startedAt">,
) =>
  insertRow(locked, "spans", {
    ...span,
    executionId: locked.execution.id,
    sessionId: locked.session.id,
    turnSeq: locked.execution.turnSeq,
    endedAt: locked.now,
    detail: { unattended: true },
  });

const sessionsIn = (reader: Reader, workspaceDir: string) =>
  rows(reader, "sessions", { workspaceDir }).query().select("id");

/** The spans of any session in this directory that began at this time or later. */
export const listSpansSince = (reader: Reader, workspaceDir: string, since: string) =>
  rows(reader, "spans", { sessionId: ["in", sessionsIn(reader, workspaceDir)], startedAt: [">=", since] }).list();

/** The files of this directory that a discard, or the undoing of one, has written at this time or later. */
export async function listUndonePathsSince(reader: Reader, workspaceDir: string, since: string): Promise<string[]> {
  const executions = rows(reader, "executions", { sessionId: ["in", sessionsIn(reader, workspaceDir)] }).query();
  const decisions = rows(reader, "changeDecisions", {
    executionId: ["in", executions.select("id")],
    createdAt: [">=", since],
  });
  return (await decisions.list())
    .filter(({ action }) => action !== "keep")
    .flatMap(({ detail }) => detailSchema.parse(detail).files.map(({ path }) => path));
}

export function closeSpan(locked: LockedExecution, snapshotAfter: string | null, detail: SpanRecord["detail"] = null) {
  const open = rows(locked, "spans", { executionId: locked.execution.id, endedAt: null });
  return open.update({ snapshotAfter, detail, endedAt: locked.now });
}

/** The snapshots that any span of this directory names. */
export async function listRecordedSnapshots(reader: Reader, workspaceDir = ""): Promise<string[]> {
  const sessions = sessionsIn(reader, workspaceDir);
  const spans = await rows(reader, "spans", { sessionId: ["in", sessions] }).pick("snapshotBefore", "snapshotAfter");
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
export function listSpansUpTo(reader: Reader, { sessionId, position }: ExecutionRecord): Promise<SpanRecord[]> {
  const executions = rows(reader, "executions", { sessionId, position: ["<=", position] }).query();
  return rows(reader, "spans", { sessionId, executionId: ["in", executions.select("id")] }).list("lease");
}

export const listSessionSpans = (reader: Reader, sessionId: string) =>
  rows(reader, "spans", { sessionId }).list("lease");

export const listSpans = (reader: Reader, executionId: string) => rows(reader, "spans", { executionId }).list("lease");

/** Oldest first. */
export async function listFileDecisions(reader: Reader, executionId: string): Promise<FileDecision[]> {
  return (await rows(reader, "changeDecisions", { executionId }).list())
    .map(({ action, detail }) => ({ action, ...detailSchema.parse(detail) }))
    .sort((a, b) => a.position - b.position);
}

export const countFileDecisions = async (reader: Reader, executionId: string): Promise<number> =>
  (await rows(reader, "changeDecisions", { executionId }).values("id")).length;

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
