import type { ExecutionRequest, PlanDecision } from "../api/executions.js";
import { HoldfastError, invalidRequest } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import { computeDigest } from "../domain/ids.js";
import { recordAudit } from "../store/audit.js";
import { findDefinition, loadInput } from "../store/executions.js";
import { findNextExecutionId, findPlanDecision, PLAN_ACTIONS } from "../store/plans.js";
import { checkOwnSession, isOperator } from "./access.js";
import { type Caller, type Control, operation } from "./control.js";
import { findExecution, readExecution } from "./executions.js";
import { loadPlan } from "./plan-state.js";
import { checkMaySubmit, submit } from "./submit.js";

/**
 * Starts the session's next execution: the work on an approved plan, or more planning. Whoever may continue the session
 * may decide. The same decision again gives the same execution.
 */
export const decidePlan = operation("submitter", async (control, caller, id: string, decision: PlanDecision) => {
  const { store } = control;
  const planned = await findExecution(control, caller, id);
  await checkOwnSession(control, caller, planned.sessionId);
  const { mode, questions } = (await findDefinition(store, planned.id)) ?? {};
  const plan = await loadPlan(store, planned, mode);
  if (!plan) {
    throw new HoldfastError("conflict", `Execution ${planned.id} has no plan: one comes of completing in plan mode.`);
  }
  if (decision.binding !== plan.binding) {
    const message = `That is not the binding of the plan of ${planned.id}; read the plan again and quote its binding.`;
    throw new HoldfastError("binding_mismatch", message);
  }
  const { edited, request } = toNextRequest(planned, decision);
  const { model, preset } = decision;
  const digest = computeDigest([caller.id, request, model ?? null, preset ?? null]);

  if (plan.state === "open") {
    const environment = decision.environment ?? (await loadOwnEnvironment(control, caller, planned));
    const next = { ...request, questions, model, preset, environment };
    await checkMaySubmit(control, caller, next);
    try {
      return await submit(control, caller, next, {
        title: decision.action === "approve" ? `Carry out: ${planned.title}` : planned.title,
        // The session is locked here, so of any number of decisions and messages only one comes next.
        async alongside(tx, nextId) {
          if ((await findNextExecutionId(tx, planned)) !== nextId) throw new Overtaken();
          await recordAudit(tx, {
            orgId: caller.orgId,
            actorName: caller.name,
            executionId: planned.id,
            action: PLAN_ACTIONS[decision.action],
            detail: { binding: plan.binding, edited, next_execution_id: nextId, decision_digest: digest },
          });
        },
      });
    } catch (error) {
      if (!(error instanceof Overtaken)) throw error;
    }
  }
  return readExecution(control, caller, await findRepeated(control, planned, digest));
});

class Overtaken extends Error {}

/** The keys and PATH with which the plan was made. They are its author's, and only an operator may send a PATH. */
async function loadOwnEnvironment({ store }: Control, caller: Caller, { id, submitter }: ExecutionRecord) {
  if (caller.id !== submitter.id || !isOperator(caller)) return undefined;
  return store.vault.decrypt((await loadInput(store, id)).sealedEnvironment, id);
}

/** The message carries the plan itself, so the work rests on what was approved and not on what the model recalls. */
function toNextRequest({ sessionId, result }: ExecutionRecord, { action, text, comment }: PlanDecision) {
  const remark = comment?.trim();
  if (action === "send_back") {
    if (text !== undefined) throw invalidRequest('An edited plan goes with "approve", not with "send_back".');
    if (!remark) throw invalidRequest("Say what should change in the plan: sending it back takes a comment.");
    const message = `${remark}\n\nRevise the plan, and give all of it again.`;
    return { edited: false, request: { session_id: sessionId, mode: "plan", message } satisfies ExecutionRequest };
  }
  const shown = result ?? "";
  const edited = text !== undefined && normalize(text) !== normalize(shown);
  const message = [
    edited ? "Carry out this plan, which I edited. It replaces yours." : "Carry out this plan.",
    edited ? normalize(text) : shown,
    ...(remark ? [`My comment on it: ${remark}`] : []),
  ].join("\n\n");
  return { edited, request: { session_id: sessionId, mode: "work", message } satisfies ExecutionRequest };
}

const normalize = (text: string): string => text.replaceAll("\r\n", "\n").trim();

/** For a plan that is no longer open: the execution that this very decision started. */
async function findRepeated({ store }: Control, planned: ExecutionRecord, digest: string): Promise<string> {
  const nextId = await findNextExecutionId(store, planned);
  const earlier = await findPlanDecision(store, planned.id);
  if (nextId && earlier?.detail.decision_digest === digest) return nextId;
  const fate = earlier
    ? `${earlier.action === PLAN_ACTIONS.approve ? "approved" : "sent back"} by ${earlier.actorName}`
    : "replaced by a later message";
  throw new HoldfastError("offer_closed", `This plan was already ${fate}; the session went on with ${nextId}.`);
}
