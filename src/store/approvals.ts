import { toApproval } from "../api/views.js";
import { computeBinding, toShownCall } from "../domain/approval.js";
import { withoutCredentials } from "../domain/credentials.js";
import type {
  ApprovalRecord,
  BoundInputs,
  CallRecord,
  DecisionRecord,
  Hold,
  SessionRecord,
} from "../domain/records.js";
import { worktreeSource } from "../domain/records.js";
import type { Exhibit } from "../domain/schemas.js";
import { addMs } from "../domain/time.js";
import { insertRow, rows } from "./database/rows.js";
import type { ExecutionRef, LockedExecution } from "./locked-execution.js";
import type { PageRange } from "./records.js";
import { indexCall } from "./search.js";
import type { Reader, Transaction } from "./store.js";

export const listPendingApprovals = (reader: Reader, executionId: string) =>
  rows(reader, "offers", { executionId, state: "open" }).list("position");

/** What a call's approval would be bound to now, and what its approver is to see of that. */
export interface CallInputs {
  bound: BoundInputs;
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
  const shown = {
    ...toShownCall(call, hold, sealing.workspaceDir),
    exhibits: exhibits.length > 0 ? exhibits : undefined,
  };
  const approval: ApprovalRecord = {
    id,
    orgId: locked.session.orgId,
    sessionId: call.sessionId,
    executionId: call.executionId,
    callId: call.id,
    position: call.position,
    state: "open",
    shown,
    repository: locked.session.repository,
    branch: locked.execution.branch,
    terms: hold.terms,
    approvers: call.approvers,
    snapshot: sealing.snapshot,
    binding: computeBinding(id, shown, sealing.snapshot),
    createdAt: locked.now,
    expiresAt: sealing.ttlSeconds === undefined ? null : addMs(locked.now, sealing.ttlSeconds * 1000),
    closedAt: null,
  };
  await insertRow(locked, "offers", approval);
  await indexCall(locked, call);
  locked.emit({ type: "approval.offered", approval: toApproval(approval) });
  return id;
}

export const recordHold = (locked: LockedExecution, callId: string, hold: Hold) =>
  rows(locked, "calls", { id: callId }).update({ hold });

/** The ids of the people who accepted drift with an approval in this execution. */
export async function listDriftAccepters(reader: Reader, executionId: string): Promise<Set<string>> {
  const action = ["in", ["approve", "approve_all"]] as const;
  return new Set(await rows(reader, "decisions", { executionId, acceptDrift: true, action }).values("actorId"));
}

/** False if there were none. */
export function closePendingApprovals(locked: LockedExecution, state: "cancelled" | "replaced"): Promise<boolean> {
  const pending = rows(locked, "offers", { executionId: locked.execution.id, state: "open" });
  return pending.tryUpdate({ state, closedAt: locked.now });
}

export const findApprovalRecord = (reader: Reader, id: string) => rows(reader, "offers", { id }).find();

export const loadApproval = (reader: Reader, id: string) => rows(reader, "offers", { id }).load();

/** The approval under which the same call was put to a person next, if it was. */
export async function findNextApprovalId(reader: Reader, { id, executionId, callId }: ApprovalRecord) {
  const all = rows(reader, "offers", { executionId, callId }).query().select("id").orderBy("createdAt").orderBy("id");
  const ids = (await all.execute()).map((each) => each.id);
  return ids.at(ids.indexOf(id) + 1);
}

export function listExecutionsWithExpiredApprovals(reader: Reader, now: string): Promise<ExecutionRef[]> {
  const expired = rows(reader, "offers", { closedAt: null, expiresAt: ["<=", now] }).query();
  return expired.select(["sessionId", "executionId"]).distinct().execute();
}

/** What the call's latest approval showed. */
export const findLastShown = async (reader: Reader, executionId: string, callId: string) =>
  (await rows(reader, "offers", { executionId, callId }).list("createdAt")).at(-1)?.shown;

/** When each call's latest approval was closed, by the call's id. */
export async function loadClosingTimes({ db }: Reader, executionId: string): Promise<Map<string, string | null>> {
  const approvals = db.selectFrom("offers").select(["callId", "closedAt"]).where("executionId", "=", executionId);
  return new Map((await approvals.orderBy("createdAt").execute()).map(({ callId, closedAt }) => [callId, closedAt]));
}

/** Stores a decision, and what it changes in its approval. */
export async function recordDecision(
  locked: LockedExecution,
  decision: DecisionRecord,
  changes: Pick<ApprovalRecord, "approvers" | "state" | "closedAt">,
): Promise<void> {
  await insertRow(locked, "decisions", decision);
  await rows(locked, "offers", { id: decision.offerId }).update(changes);
}

/** Oldest first. */
export const listDecisions = (reader: Reader, approvalId: string) =>
  rows(reader, "decisions", { offerId: approvalId }).list("createdAt");

/** What is safe to run in one project need not be in another, so a remembered rule stays with its own. */
function ruleScope({ id, workspace }: SessionRecord): string {
  if (workspace.kind === "directory") return workspace.mainPath ?? workspace.path;
  if (workspace.worktree) return workspace.worktree.mainPath ?? worktreeSource(workspace.worktree);
  return workspace.repo === undefined ? id : withoutCredentials(workspace.repo);
}

export function rememberRule(locked: LockedExecution, rule: string, createdBy: string): Promise<void> {
  const { session, now } = locked;
  const record = { id: locked.newId("rul"), orgId: session.orgId, scope: ruleScope(session), rule };
  return insertRow(locked, "rules", { ...record, createdBy, createdAt: now }, "keep");
}

export function listRememberedRules(reader: Reader, session: SessionRecord) {
  const { orgId, workspace } = session;
  // A rule may be stored under a linked worktree's own path.
  const scopes = [ruleScope(session), ...(workspace.kind === "directory" ? [workspace.path] : [])];
  return rows(reader, "rules", { orgId, scope: ["in", scopes] }).values("rule");
}

export const listRuleRecords = (reader: Reader, orgId: string, range: PageRange) =>
  rows(reader, "rules", { orgId }).pageInBatches(["createdAt", "id"], range, ["rule"]);

/** Returns the rule only when this call is the one that removed it. */
export const removeRule = ({ db }: Transaction, id: string) =>
  db.deleteFrom("rules").where("id", "=", id).returning(["id", "rule", "scope"]).executeTakeFirst();
