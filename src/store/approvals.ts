import { sql } from "kysely";
import { toApproval as approvalOf } from "../api/views.js";
import { computeBinding as bindingOf, toShownCall as shownOf } from "../domain/approval.js";
import { withoutCredentials } from "../domain/credentials.js";
import type {
  BoundInputs as Bound,
  CallRecord,
  DecisionRecord,
  Hold,
  ApprovalRecord as OfferRecord,
  SessionRecord,
} from "../domain/records.js";
import type { Exhibit } from "../domain/schemas.js";
import { addMs } from "../domain/time.js";
import { toRow } from "./database/rows.js";
import { selectOldestFirst } from "./database/shared-queries.js";
import type { ExecutionRef, LockedExecution } from "./locked-execution.js";
import type { PageRange, RuleRecord } from "./records.js";
import type { Reader, Transaction } from "./store.js";

export function listPendingApprovals({ db }: Reader, executionId: string): Promise<OfferRecord[]> {
  return db
    .selectFrom("offers")
    .selectAll()
    .where("executionId", "=", executionId)
    .where("state", "=", "open")
    .orderBy("position")
    .execute();
}

/** What a call's approval would be bound to now, and what its approver is to see of that. */
export interface CallInputs {
  bound: Bound;
  exhibits: Exhibit[];
}

export interface Sealing {
  snapshot: string;
  workspaceDir: string;
  ttlSeconds: number | undefined;
  /** By the call's id. */
  inputs?: ReadonlyMap<string, CallInputs>;
  findExhibits?(call: CallRecord): Exhibit[] | undefined;
}

export async function insertApproval(
  locked: LockedExecution,
  call: CallRecord,
  hold: Hold,
  sealing: Sealing,
): Promise<string> {
  const id = locked.newId("apr");
  const exhibits = [...(sealing.findExhibits?.(call) ?? []), ...(sealing.inputs?.get(call.id)?.exhibits ?? [])];
  const shown = { ...shownOf(call, hold, sealing.workspaceDir), exhibits: exhibits.length > 0 ? exhibits : undefined };
  const approval: OfferRecord = {
    id,
    orgId: locked.session.orgId,
    sessionId: call.sessionId,
    executionId: call.executionId,
    callId: call.id,
    position: call.position,
    state: "open",
    shown,
    terms: hold.terms,
    approvers: call.approvers,
    snapshot: sealing.snapshot,
    binding: bindingOf(id, shown, sealing.snapshot),
    createdAt: locked.now,
    expiresAt: sealing.ttlSeconds === undefined ? null : addMs(locked.now, sealing.ttlSeconds * 1000),
    closedAt: null,
  };
  await locked.db.insertInto("offers").values(toRow(approval)).execute();
  locked.emit({ type: "approval.offered", approval: approvalOf(approval) });
  return id;
}

export async function recordHold({ db }: LockedExecution, callId: string, hold: Hold): Promise<void> {
  await db.updateTable("calls").set(toRow({ hold })).where("id", "=", callId).execute();
}

/** The ids of the people who accepted drift with an approval in this execution. */
export async function listDriftAccepters({ db }: Reader, executionId: string): Promise<Set<string>> {
  const decisions = await db
    .selectFrom("decisions")
    .select("actorId")
    .where("executionId", "=", executionId)
    .where("acceptDrift", "=", true)
    .where("action", "in", ["approve", "approve_all"])
    .execute();
  return new Set(decisions.map(({ actorId }) => actorId));
}

export async function cancelPendingApprovals(locked: LockedExecution): Promise<void> {
  await locked.db
    .updateTable("offers")
    .set({ state: "cancelled", closedAt: locked.now })
    .where("executionId", "=", locked.execution.id)
    .where("state", "=", "open")
    .execute();
}

export function loadApproval({ db }: Reader, id: string): Promise<OfferRecord> {
  return db.selectFrom("offers").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
}

/** Longest waiting first, and those of one execution in the order in which they would run. */
export function pagePendingApprovals(
  { db }: Reader,
  scope: { executionId: string } | { orgId: string },
  { after, limit }: PageRange<Pick<OfferRecord, "createdAt" | "position" | "id">>,
): Promise<OfferRecord[]> {
  let query = db
    .selectFrom("offers")
    .selectAll()
    .where((row) => row.and(scope))
    .where("closedAt", "is", null);
  if (after)
    query = query.where(
      sql<boolean>`(created_at, position, id) > (${after.createdAt}, ${after.position}, ${after.id})`,
    );
  return query.orderBy("createdAt").orderBy("position").orderBy("id").limit(limit).execute();
}

export function listExecutionsWithExpiredApprovals({ db }: Reader, now: string): Promise<ExecutionRef[]> {
  const pending = db.selectFrom("offers").select(["sessionId", "executionId"]).distinct().where("closedAt", "is", null);
  return pending.where("expiresAt", "<=", now).execute();
}

/** What the call's latest approval showed. */
export async function findLastShown(
  { db }: Reader,
  executionId: string,
  callId: string,
): Promise<OfferRecord["shown"] | undefined> {
  const approvals = db.selectFrom("offers").select("shown").where("executionId", "=", executionId);
  return (await approvals.where("callId", "=", callId).orderBy("createdAt", "desc").executeTakeFirst())?.shown;
}

/** When each call's latest approval was closed, by the call's id. */
export async function loadClosingTimes({ db }: Reader, executionId: string): Promise<Map<string, string | null>> {
  const approvals = db.selectFrom("offers").select(["callId", "closedAt"]).where("executionId", "=", executionId);
  return new Map((await approvals.orderBy("createdAt").execute()).map(({ callId, closedAt }) => [callId, closedAt]));
}

/** Stores a decision, and what it changes in its approval. */
export async function recordDecision(
  { db }: LockedExecution,
  decision: DecisionRecord,
  changes: Pick<OfferRecord, "approvers" | "state" | "closedAt">,
): Promise<void> {
  await db.insertInto("decisions").values(toRow(decision)).execute();
  await db.updateTable("offers").set(toRow(changes)).where("id", "=", decision.offerId).execute();
}

/** Oldest first. */
export function listDecisions({ db }: Reader, approvalId: string): Promise<DecisionRecord[]> {
  return db.selectFrom("decisions").selectAll().where("offerId", "=", approvalId).orderBy("createdAt").execute();
}

/** What is safe to run in one project need not be in another, so a remembered rule stays with its own. */
function ruleScope({ id, workspace }: SessionRecord): string {
  if (workspace.kind === "directory") return workspace.path;
  return workspace.repo === undefined ? id : withoutCredentials(workspace.repo);
}

export async function rememberRule(locked: LockedExecution, rule: string, createdBy: string): Promise<void> {
  const { session, now } = locked;
  await locked.db
    .insertInto("rules")
    .values({
      id: locked.newId("rul"),
      orgId: session.orgId,
      scope: ruleScope(session),
      rule,
      createdBy,
      createdAt: now,
    })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

export async function listRememberedRules({ db }: Reader, session: SessionRecord): Promise<string[]> {
  const rules = db
    .selectFrom("rules")
    .select("rule")
    .where("orgId", "=", session.orgId)
    .where("scope", "=", ruleScope(session));
  return (await rules.execute()).map(({ rule }) => rule);
}

export function listRuleRecords({ db }: Reader, orgId: string, range: PageRange): Promise<RuleRecord[]> {
  return selectOldestFirst(db.selectFrom("rules").selectAll().where("orgId", "=", orgId), range);
}

/** Returns the rule only when this call is the one that removed it. */
export function removeRule(
  { db }: Transaction,
  id: string,
): Promise<Pick<RuleRecord, "id" | "rule" | "scope"> | undefined> {
  return db.deleteFrom("rules").where("id", "=", id).returning(["id", "rule", "scope"]).executeTakeFirst();
}
