import type { Approval, Decision } from "../api/approvals.js";
import type { Page } from "../api/common.js";
import { toApproval } from "../api/views.js";
import { eligibleApprovers, termsAreMet } from "../domain/approval.js";
import type { CallMove } from "../domain/call.js";
import { HoldfastError } from "../domain/errors.js";
import { canonicalJson, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import type { Actor, ApprovalRecord, DecisionRecord, Person } from "../domain/records.js";
import { compilePolicy } from "../policy/policy.js";
import {
  listDecisions,
  listDriftAccepters,
  listPendingApprovals,
  loadApproval,
  pagePendingApprovals,
  recordDecision,
  rememberRule,
} from "../store/approvals.js";
import { findCall, recordMove } from "../store/calls.js";
import { loadInput } from "../store/executions.js";
import { type LockedExecution, writeExecution } from "../store/locked-execution.js";
import { resolveId } from "../store/lookup.js";
import { enqueueSignal } from "../store/outbox.js";
import { settlePhase } from "../store/phases.js";
import { describeCommand, executeArguments } from "../tools/shell/execute.js";
import type { Control } from "./control.js";
import { type PageRequest, pageOf, parseCursor } from "./paging.js";

/** Stores a person's decision with the signal that wakes the execution. The same decision again changes nothing. */
export async function decide(
  control: Control,
  actor: Actor,
  approvalId: string,
  decision: Decision,
): Promise<Approval> {
  const found = await findApproval(control, actor, approvalId);
  if (decision.binding !== found.binding) {
    throw new HoldfastError(
      "binding_mismatch",
      `That is not the binding of ${found.id}; read the approval again and quote its binding.`,
    );
  }
  const answer = answerOf(decision, found);
  const editedMessage =
    found.state === "open" && answer.editedArgs ? await checkEdit(control, found, answer.editedArgs) : undefined;
  const by: Person = { id: actor.id, name: actor.name };

  const decided = await writeExecution(control.store, found, async (locked) => {
    const offer = await loadApproval(locked, found.id);
    if (await isRepeat(locked, offer, by, answer)) return offer;
    checkMayAnswer(locked, offer, by, answer);

    const answered = await recordAnswer(locked, offer, { by, answer, editedMessage });
    if (answer.acceptDrift && answered.state === "approved") await acceptDrift(locked, answered);
    if (answer.alwaysAllow && offer.terms.suggestedRule) await rememberRule(locked, offer.terms.suggestedRule, by.name);
    if (answer.action === "approve_all") await grantTool(locked, offer.shown.tool, by, answer);
    await continueIfDecided(locked);
    return answered;
  });
  return toApproval(decided);
}

function answerOf(
  { action, args, comment, accept_drift = false, always_allow = false }: Decision,
  offer: ApprovalRecord,
): Answer {
  const invalid = (message: string): HoldfastError => new HoldfastError("invalid_request", message);
  if (args && action !== "approve") throw invalid(`Edited arguments go with "approve", not with "${action}".`);
  const editedArgs = args && canonicalJson(args) !== canonicalJson(offer.shown.args) ? args : null;
  if (always_allow && (action !== "approve" || editedArgs))
    throw invalid("always_allow goes with approving a call as it is shown.");
  if (always_allow && !offer.terms.suggestedRule)
    throw invalid("No narrow rule would allow this call; approve it just this once.");
  return { action, editedArgs, comment: comment?.trim() || null, acceptDrift: accept_drift, alwaysAllow: always_allow };
}

/**
 * Gives the edited call's message, which is shown if the call is offered again before it starts. The editor hears at
 * once of a bad command, and the offer stays open. The turn checks every edit again.
 */
async function checkEdit({ store }: Control, offer: ApprovalRecord, args: JsonObject): Promise<string> {
  const { tool } = offer.shown;
  // Other tools are known only to the worker.
  if (tool !== "execute") return `Call ${tool} with edited arguments`;
  const { definition, operatorPolicy } = await loadInput(store, offer.executionId);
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

async function isRepeat(locked: LockedExecution, offer: ApprovalRecord, by: Person, answer: Answer): Promise<boolean> {
  return (await listDecisions(locked, offer.id)).some(
    ({ actorId, action, editedArgs, comment, acceptDrift, alwaysAllow }) =>
      actorId === by.id &&
      canonicalJson({ action, editedArgs, comment, acceptDrift, alwaysAllow }) === canonicalJson(answer),
  );
}

function checkMayAnswer(
  locked: LockedExecution,
  offer: ApprovalRecord,
  by: Person,
  { action, editedArgs }: Answer,
): void {
  const state =
    offer.state === "open" && offer.expiresAt !== null && offer.expiresAt <= locked.now ? "expired" : offer.state;
  if (state !== "open") {
    throw new HoldfastError(
      "offer_closed",
      `Approval ${offer.id} is already ${state}; \`holdfast approvals\` shows what is waiting.`,
    );
  }
  if (action === "skip" || action === "reject") return;
  if (action === "approve_all" && !offer.terms.grantable) {
    throw new HoldfastError(
      "approve_all_refused",
      "This call needs a decision of its own; approve, skip or reject it.",
    );
  }
  if (eligibleApprovers(offer.terms, [by], locked.execution.submitter).length === 0) {
    throw new HoldfastError("forbidden", "Policy does not let the submitter approve this call; ask another approver.");
  }
  if (!editedArgs && offer.approvers.some(({ id }) => id === by.id)) {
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

export async function findApproval({ store }: Control, actor: Actor, id: string): Promise<ApprovalRecord> {
  return loadApproval(store, await resolveId(store, "offers", actor.orgId, id));
}

/** The open offers, longest waiting first, and those of one execution in the order in which they would run. */
export async function listApprovals(
  control: Control,
  actor: Actor,
  { executionId, cursor, limit = LIMITS.api.defaultPageItems }: PageRequest & { executionId?: string } = {},
): Promise<Page<Approval>> {
  const { store } = control;
  const scope = executionId
    ? { executionId: await resolveId(store, "executions", actor.orgId, executionId) }
    : { orgId: actor.orgId };
  const [createdAt, position, id = ""] = cursor ? parseCursor(cursor, /^[\dTZ:.-]+ \d{1,9} \w+$/) : [];
  const after = createdAt ? { createdAt, position: Number(position), id } : undefined;
  const offers = await pagePendingApprovals(store, scope, { after, limit: limit + 1 });
  return pageOf(offers, limit, { keyOf: (offer) => [offer.createdAt, offer.position, offer.id], itemOf: toApproval });
}

// Writes one answer to one offer. Whether the answer is allowed has been settled by the caller.

export type Answer = Pick<DecisionRecord, "action" | "editedArgs" | "comment" | "acceptDrift" | "alwaysAllow">;

const EFFECTS = {
  approve: { move: "approve", state: "approved" },
  approve_all: { move: "approve", state: "approved" },
  skip: { move: "skip", state: "skipped" },
  reject: { move: "reject", state: "rejected" },
  expire: { move: "expire", state: "expired" },
} as const satisfies Record<Answer["action"], { move: CallMove; state: ApprovalRecord["state"] }>;

export async function recordAnswer(
  locked: LockedExecution,
  offer: ApprovalRecord,
  { by, answer, editedMessage }: { by: Person; answer: Answer; editedMessage?: string },
): Promise<ApprovalRecord> {
  const { move, state: closedState } = EFFECTS[answer.action];
  const { editedArgs, comment } = answer;
  // Earlier votes were for other arguments, so an edit starts the count again. The next turn offers it anew if need be.
  const approvers = move !== "approve" ? offer.approvers : [...(editedArgs ? [] : offer.approvers), by];
  const staysOpen =
    move === "approve" && !editedArgs && !termsAreMet(offer.terms, approvers, locked.execution.submitter);
  const changes = {
    approvers,
    state: staysOpen ? "open" : closedState,
    closedAt: staysOpen ? null : locked.now,
  } as const;

  const decision: DecisionRecord = {
    ...answer,
    id: locked.newId("dec"),
    orgId: offer.orgId,
    executionId: offer.executionId,
    offerId: offer.id,
    actorId: by.id,
    actorName: by.name,
    createdAt: locked.now,
  };
  await recordDecision(locked, decision, changes);
  locked.emit({
    type: "approval.decided",
    approval_id: offer.id,
    call_id: offer.callId,
    action: answer.action,
    state: changes.state,
    by: by.name,
    comment: comment ?? undefined,
  });

  const call = await findCall(locked, offer.callId);
  if (call && !staysOpen) {
    const edit = editedArgs ? { editedArgs, message: editedMessage ?? call.message } : {};
    await recordMove(locked, call, move, {
      approvers,
      comment: await commentsOn(locked, offer.id, call.comment),
      ...edit,
    });
  }
  return { ...offer, ...changes };
}

/** What every decider of this offer said, or else what was said when the call was offered before. */
async function commentsOn(locked: LockedExecution, offerId: string, earlier: string | null): Promise<string | null> {
  const decisions = await listDecisions(locked, offerId);
  return decisions.flatMap(({ comment }) => comment ?? []).join("\n") || earlier;
}

/** Call after answers. The approval cycle ends with its last open offer. */
export async function continueIfDecided(locked: LockedExecution): Promise<void> {
  if ((await listPendingApprovals(locked, locked.execution.id)).length > 0) return;
  locked.update({ turnSeq: locked.execution.turnSeq + 1 });
  await settlePhase(locked);
  await enqueueSignal(locked, "reinvoke", locked.execution.turnSeq);
}
