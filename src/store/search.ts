// What executions and approvals are found by: folded copies of their texts, written with the records themselves.

import { type Expression, type SqlBool, sql } from "kysely";
import type { ApprovalFilter, ExecutionFilter, Search } from "../api/filters.js";
import { type ApprovalRecord, type CallRecord, worktreeSource } from "../domain/records.js";
import { foldText, foldTexts, splitSearch } from "../domain/search.js";
import { insertRow, rows } from "./database/rows.js";
import type { LockedExecution } from "./locked-execution.js";
import type { PageRange } from "./records.js";
import type { Reader } from "./store.js";

async function recordText(locked: LockedExecution, field: string, texts: unknown[]): Promise<void> {
  const folded = foldTexts(texts);
  const row = { executionId: locked.execution.id, field, folded };
  await insertRow(locked, "searchTexts", row, { key: ["executionId", "field"], update: { folded } });
}

export async function indexExecution(locked: LockedExecution, task: string): Promise<void> {
  const { session, execution } = locked;
  const { repository, workspace } = session;
  const directory =
    workspace.kind === "directory" ? workspace.path : workspace.worktree && worktreeSource(workspace.worktree);
  await recordText(locked, "task", [task]);
  await recordText(locked, "place", [repository, directory === repository ? undefined : directory]);
  await recordText(locked, "person", [execution.submitter.name]);
  await recordText(locked, "branch", [execution.branch]);
}

export async function recordBranch(locked: LockedExecution, branch: string | null): Promise<void> {
  if (locked.execution.branch === branch) return;
  locked.update({ branch });
  await recordText(locked, "branch", [branch]);
}

/** A command is found as the model made it and as it was edited. Any other call is found by what it says it does. */
export function indexCall(locked: LockedExecution, { id, tool, args, editedArgs, message }: CallRecord): Promise<void> {
  return recordText(locked, id, tool === "execute" ? [args.command, editedArgs?.command] : [message]);
}

function contains(term: string) {
  const text = term.startsWith(" ") ? sql`(' ' || folded)` : sql`folded`;
  return sql`${text} like ${`%${term.replace(/[!%_]/g, "!$&")}%`} escape '!'`;
}

/** `wordFields` says which of an execution's texts `q` looks at. */
function toConditions(table: "executions" | "offers", search: Search, wordFields: Expression<SqlBool>) {
  const executionId = sql.ref(table === "offers" ? "offers.executionId" : "executions.id");
  const has = (match: Expression<unknown>) =>
    sql<boolean>`exists (select 1 from search_texts where execution_id = ${executionId} and ${match})`;
  const [person, branch, repository] = [search.person, search.branch, search.repository].map((it) =>
    foldText(it ?? ""),
  );
  const createdAt = sql.ref(`${table}.createdAt`);
  return [
    search.since && sql<boolean>`${createdAt} >= ${new Date(search.since).toISOString()}`,
    search.before && sql<boolean>`${createdAt} < ${new Date(search.before).toISOString()}`,
    person && has(sql`field = 'person' and folded = ${person}`),
    branch && has(sql`field = 'branch' and folded = ${branch}`),
    repository && has(sql`field = 'place' and ${contains(repository)}`),
    ...splitSearch(search.q ?? "").map((term) => has(sql`${wordFields} and ${contains(term)}`)),
  ].flatMap((condition) => condition || []);
}

/** Newest first. The scope is one or the other: given both, SQLite would read by the wider. */
export async function* searchExecutions(
  reader: Reader,
  scope: { sessionId: string } | { orgId: string },
  { phase, ...search }: ExecutionFilter,
  range: PageRange,
) {
  const inScope = { ...scope, ...(phase && { phase: ["in", [phase].flat()] as const }) };
  const conditions = toConditions("executions", search, sql`field not in ('person', 'branch')`);
  let found = rows(reader, "executions", inScope);
  if (conditions.length > 0) {
    // The search runs once, however many batches the page takes.
    const page = found.pageQuery(["createdAt", "id"], range, "desc").where((row) => row.and(conditions));
    const ids = (await page.select("id").execute()).map(({ id }) => id);
    if (ids.length === 0) return;
    found = rows(reader, "executions", { id: ["in", ids] });
  }
  yield* found.pageInBatches(["createdAt", "id"], range, ["result", "output"], "desc");
}

/** Longest waiting first, and those of one execution in the order in which they would run. */
export async function* searchPendingApprovals(
  reader: Reader,
  scope: { executionId: string } | { orgId: string },
  { reason, ...search }: ApprovalFilter,
  range: PageRange<Pick<ApprovalRecord, "createdAt" | "position" | "id">>,
) {
  const conditions = toConditions("offers", search, sql`field in ('task', 'place', offers.call_id)`);
  // `reason` is the first key of what is shown. Postgres's JSON functions refuse a NUL anywhere in the rest.
  if (reason) conditions.push(sql`shown like ${`{"reason":"${reason}"%`}`);
  let found = rows(reader, "offers", { ...scope, closedAt: null });
  if (conditions.length > 0) {
    const page = found.pageQuery(["createdAt", "position", "id"], range).where((row) => row.and(conditions));
    const ids = (await page.select("id").execute()).map(({ id }) => id);
    if (ids.length === 0) return;
    found = rows(reader, "offers", { id: ["in", ids] });
  }
  yield* found.pageInBatches(["createdAt", "position", "id"], range, ["shown"]);
}
