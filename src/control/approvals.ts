import type { Decision } from "../api/approvals.js";
import type { ApprovalFilter } from "../api/filters.js";
import { shortenArgs, toApproval } from "../api/views.js";
import { eligibleApprovers, termsAreMet } from "../domain/approval.js";
import type { CallMove } from "../domain/call.js";
import { HoldfastError, invalidRequest } from "../domain/errors.js";
import { canonicalJson, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import type { Actor, ApprovalRecord, DecisionRecord, Person } from "../domain/records.js";
import { compilePolicy } from "../policy/policy.js";
import { loadMask } from "../store/agents.js";
import {
  listDecisions,
  listDriftAccepters,
  listPendingApprovals,
  loadApproval,
  recordDecision,
  rememberRule,
} from "../store/approvals.js";
import { findCall, recordMove } from "../store/calls.js";
import { loadExecution, loadInput } from "../store/executions.js";
import { type LockedExecution, writeExecution } from "../store/locked-execution.js";
import { resolveId } from "../store/lookup.js";
import { enqueueSignal } from "../store/outbox.js";
import { settlePhase } from "../store/phases.js";
import { searchPendingApprovals } from "../store/search.js";
import { describeCommand, executeArguments } from "../tools/shell/execute.js";
import { checkOwnWork } from "./access.js";
import { withDecisions } from "./approval-report.js";
import { type Control, checkRole, operation } from "./control.js";
import { type PageRequest, parseCursor, toPage } from "./paging.js";

type ListRequest = PageRequest & ApprovalFilter & { executionId?: string };

export type Answer = Pick<DecisionRecord, "action" | "editedArgs" | "comment" | "acceptDrift" | "alwaysAllow">;

/** Longest waiting first, and those of one execution in the order in which they would run. */
export const listApprovals = operation("viewer", async ({ store }, { orgId }, request: ListRequest = {}) => {
  const { executionId, cursor, limit = LIMITS.api.defaultPageItems } = request;
  const scope = executionId ? { executionId: await resolveId(store, "executions", orgId, executionId) } : { orgId };
  const [createdAt, position, id = ""] = cursor ? parseCursor(cursor, /^[\dTZ:.-]+ \d{1,9} \w+$/) : [];
  const after = createdAt ? { createdAt, position: Number(position), id } : undefined;
  const pending = searchPendingApprovals(store, scope, request, { after, limit: limit + 1 });
  return toPage(pending, limit, (row) => [row.createdAt, row.position, row.id], toApproval);
});

/** Stores a person's decision with the signal that wakes the execution. The same decision again changes nothing. */
export const decide = operation("submitter", async (control, caller, approvalId: string, decision: Decision) => {
  const found = await findApproval(control, caller, approvalId);
  const execution = await loadExecution(control.store, found.executionId);
  // An answer lets nothing run, so the submitter may give it too.
  if (found.shown.reason === "question") checkOwnWork(caller, [execution.submitter], "approver");
  else checkRole(caller, "approver");
  if (decision.binding !== found.binding) {
    throw new HoldfastError(
      "binding_mismatch",
      `That is not the binding of ${found.id}; read the approval again and quote its binding.`,
    );
  }
  checkActionFits(decision, found);
  const answer = toAnswer(decision, found);
  answer.comment &&= (await loadMask(control.store, execution)).text(answer.comment);
  const editedMessage =
    found.state === "open" && answer.editedArgs ? await checkEdit(control, found, answer.editedArgs) : undefined;
  const by: Person = { id: caller.id, name: caller.name };

  const decided = await writeExecution(control.store, found, async (locked) => {
    const approval = await loadApproval(locked, found.id);
    if (await isRepeat(locked, approval, by, answer)) return approval;
    checkMayAnswer(locked, approval, by, answer);

    const answered = await recordAnswer(locked, approval, { by, answer, editedMessage });
    if (answer.acceptDrift && answered.state === "approved") await acceptDrift(locked, answered);
    const rules = answer.alwaysAllow ? approval.terms.suggestedRule?.split("\n") : undefined;
    for (const rule of rules ?? []) await rememberRule(locked, rule, by.name);
    if (answer.action === "approve_all") await grantTool(locked, approval.shown.tool, by, answer);
    await continueIfDecided(locked);
    return answered;
  });
  return withDecisions(control.store, caller, decided);
});

async function findApproval({ store }: Control, actor: Actor, id: string): Promise<ApprovalRecord> {
  return loadApproval(store, await resolveId(store, "approvals", actor.orgId, id));
}

/** An answer approves nothing, and an approval answers nothing. */
function checkActionFits({ action, comment, accept_drift }: Decision, { id, shown }: ApprovalRecord): void {
  if (shown.reason !== "question") {
    if (action === "answer")
      throw invalidRequest(`${id} is a held call and not a question; approve, skip or reject it.`);
    return;
  }
  if (action === "approve" || action === "approve_all") {
    const code = action === "approve" ? "invalid_request" : "approve_all_refused";
    throw new HoldfastError(code, `${id} is a question, which cannot be approved; answer or skip it.`);
  }
  if (action === "answer" && !comment?.trim())
    throw invalidRequest("The answer is empty; give it as the comment, or skip.");
  if (accept_drift) throw invalidRequest("accept_drift goes with approving a call, not with a question.");
}

function toAnswer(
  { action, args, comment, accept_drift = false, always_allow = false }: Decision,
  approval: ApprovalRecord,
): Answer {
  if (args && action !== "approve") throw invalidRequest(`Edited arguments go with "approve", not with "${action}".`);
  const editedArgs = args && canonicalJson(args) !== canonicalJson(approval.shown.args) ? args : null;
  if (always_allow && (action !== "approve" || editedArgs))
    throw invalidRequest("always_allow goes with approving a call as it is shown.");
  if (always_allow && !approval.terms.suggestedRule)
    throw invalidRequest("No narrow rule would allow this call; approve it just this once.");
  return { action, editedArgs, comment: comment?.trim() || null, acceptDrift: accept_drift, alwaysAllow: always_allow };
}

/**
 * Gives the edited call's message, which is shown if the call is held again before it starts. The editor hears at
 * once of a bad command, and the approval stays open. The turn checks every edit again.
 */
async function checkEdit({ store }: Control, approval: ApprovalRecord, args: JsonObject): Promise<string> {
  const { tool } = approval.shown;
  // Other tools are known only to the worker.
  if (tool !== "execute") return `Call ${tool} with edited arguments`;
  const { definition, operatorPolicy } = await loadInput(store, approval.executionId);
  const policy = await compilePolicy({
    operator: operatorPolicy ?? undefined,
    agent: definition.policy,
    mode: definition.mode,
  });
  const { effect, message } = describeCommand(
    executeArguments.parse(args),
    Boolean(definition.sandbox) || policy.wantsSandbox,
  );
  const judgement = policy.evaluate(effect);
  if (judgement.kind === "deny")
    throw new HoldfastError("denied_by_policy", `The edited command is denied. ${judgement.explanation}`);
  return message;
}

async function isRepeat(
  locked: LockedExecution,
  approval: ApprovalRecord,
  by: Person,
  answer: Answer,
): Promise<boolean> {
  return (await listDecisions(locked, approval.id)).some(
    ({ actorId, action, editedArgs, comment, acceptDrift, alwaysAllow }) =>
      actorId === by.id &&
      canonicalJson({ action, editedArgs, comment, acceptDrift, alwaysAllow }) === canonicalJson(answer),
  );
}

function checkMayAnswer(
  locked: LockedExecution,
  approval: ApprovalRecord,
  by: Person,
  { action, editedArgs }: Answer,
): void {
  const state =
    approval.state === "open" && approval.expiresAt !== null && approval.expiresAt <= locked.now
      ? "expired"
      : approval.state;
  if (state !== "open") {
    throw new HoldfastError(
      "offer_closed",
      `Approval ${approval.id} is already ${state}; \`holdfast approvals\` shows what is waiting.`,
    );
  }
  if (action === "skip" || action === "reject") return;
  if (action === "approve_all" && !approval.terms.grantable) {
    throw new HoldfastError(
      "approve_all_refused",
      "This call needs a decision of its own; approve, skip or reject it.",
    );
  }
  if (eligibleApprovers(approval.terms, [by], locked.execution.submitter).length === 0) {
    throw new HoldfastError("forbidden", "Policy does not let the submitter approve this call; ask another approver.");
  }
  if (!editedArgs && approval.approvers.some(({ id }) => id === by.id)) {
    throw new HoldfastError("conflict", "You have already approved this call; it is waiting for a different approver.");
  }
}

/** Accepting drift loosens the rule that held the call, so it takes as many people as that rule does. */
async function acceptDrift(locked: LockedExecution, { terms, approvers }: ApprovalRecord): Promise<void> {
  const { id, submitter } = locked.execution;
  const accepters = await listDriftAccepters(locked, id);
  const agreed = approvers.filter((person) => accepters.has(person.id));
  if (termsAreMet(terms, agreed, submitter))
    locked.update({ driftAcceptedBy: agreed.map(({ name }) => name).join(", ") });
}

async function grantTool(locked: LockedExecution, tool: string, by: Person, answer: Answer): Promise<void> {
  locked.update({ grantedTools: [...new Set([...locked.execution.grantedTools, tool])] });
  for (const other of await listPendingApprovals(locked, locked.execution.id)) {
    if (other.shown.tool === tool && other.terms.grantable) await recordAnswer(locked, other, { by, answer });
  }
}

const EFFECTS = {
  approve: { move: "approve", state: "approved" },
  approve_all: { move: "approve", state: "approved" },
  skip: { move: "skip", state: "skipped" },
  reject: { move: "reject", state: "rejected" },
  answer: { move: "answer", state: "answered" },
  expire: { move: "expire", state: "expired" },
} as const satisfies Record<Answer["action"], { move: CallMove; state: ApprovalRecord["state"] }>;

/** Writes one answer to one approval. The caller has settled whether it is allowed. */
export async function recordAnswer(
  locked: LockedExecution,
  approval: ApprovalRecord,
  { by, answer, editedMessage }: { by: Person; answer: Answer; editedMessage?: string },
): Promise<ApprovalRecord> {
  const { move, state: closedState } = EFFECTS[answer.action];
  const { editedArgs, comment } = answer;
  // Earlier votes were for other arguments, so an edit starts the count again. The next turn asks anew if need be.
  const approvers = move !== "approve" ? approval.approvers : [...(editedArgs ? [] : approval.approvers), by];
  const staysOpen =
    move === "approve" && !editedArgs && !termsAreMet(approval.terms, approvers, locked.execution.submitter);
  const changes = {
    approvers,
    state: staysOpen ? "open" : closedState,
    closedAt: staysOpen ? null : locked.now,
  } as const;

  const decision: DecisionRecord = {
    ...answer,
    id: locked.newId("dec"),
    orgId: approval.orgId,
    executionId: approval.executionId,
    offerId: approval.id,
    actorId: by.id,
    actorName: by.name,
    createdAt: locked.now,
  };
  await recordDecision(locked, decision, changes);
  locked.emit({
    type: "approval.decided",
    approval_id: approval.id,
    call_id: approval.callId,
    action: answer.action,
    state: changes.state,
    by: by.name,
    comment: comment ?? undefined,
    edited_args: editedArgs ? shortenArgs(editedArgs) : undefined,
  });

  const call = await findCall(locked, approval.callId);
  if (call && move === "answer") await recordMove(locked, call, move, { outcome: { text: comment ?? "" } });
  else if (call && !staysOpen) {
    const edit = editedArgs ? { editedArgs, message: editedMessage ?? call.message } : {};
    await recordMove(locked, call, move, {
      approvers,
      comment: await joinComments(locked, approval.id, call.comment),
      ...edit,
    });
  }
  return { ...approval, ...changes };
}

/** What every decider of this approval said, or else what was said when the call was held before. */
async function joinComments(
  locked: LockedExecution,
  approvalId: string,
  earlier: string | null,
): Promise<string | null> {
  const decisions = await listDecisions(locked, approvalId);
  return decisions.flatMap(({ comment }) => comment ?? []).join("\n") || earlier;
}

/** Call after answers. The approval cycle ends with its last pending approval. */
export async function continueIfDecided(locked: LockedExecution): Promise<void> {
  if ((await listPendingApprovals(locked, locked.execution.id)).length > 0) return;
  locked.update({ turnSeq: locked.execution.turnSeq + 1 });
  await settlePhase(locked);
  await enqueueSignal(locked, "reinvoke", locked.execution.turnSeq);
}
