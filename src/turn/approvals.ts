// What a turn does before it wakes the engine: recover, check the seal, and perform what was approved.

import { askedAfresh, ONE_PERSON, termsAreMet } from "../domain/approval.js";
import { type CallState, isSettled } from "../domain/call.js";
import { awaitsPerson } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import type { CallRecord } from "../domain/records.js";
import type { Policy } from "../policy/policy.js";
import { insertApproval, listDriftAccepters, recordHold, type Sealing } from "../store/approvals.js";
import { recordAudit } from "../store/audit.js";
import { listOpenCalls, recordMove } from "../store/calls.js";
import { loadExecution } from "../store/executions.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { enqueueNotice } from "../store/outbox.js";
import { settlePhase } from "../store/phases.js";
import { closeSpan, hasOpenSpan, openSpan } from "../store/review.js";
import { releaseWorkspace } from "../store/workspaces.js";
import type { CallOrder } from "../tools/pipeline/order.js";
import type { Pipeline } from "../tools/pipeline/pipeline.js";
import type { ToolScope } from "../tools/tool.js";
import type { Ledger } from "../workspace/ledger.js";
import { findChangedInputs, markSessionStart } from "./call-inputs.js";
import { type LeasedTurn, MustEnd } from "./context.js";

interface Parts {
  pipeline: Pipeline;
  ledger: Ledger;
  policy: Policy;
  scope: ToolScope;
  order: CallOrder;
}

/** True when every call that was under way or cleared has settled, so that the engine may go on. */
export async function finishClearedCalls(attempt: LeasedTurn, parts: Parts): Promise<boolean> {
  const { pipeline, scope, order } = parts;
  const { store } = attempt;
  let { execution } = attempt;
  await markSessionStart(scope);
  let calls = await listOpenCalls(store, execution.id);
  const inState = (state: CallRecord["state"]): CallRecord[] =>
    calls.filter((call) => call.state === state && !call.inEngine);

  if (inState("running").length > 0) {
    await all(attempt, inState("running").map(pipeline.recover));
    [execution, calls] = await Promise.all([loadExecution(store, execution.id), listOpenCalls(store, execution.id)]);
  }
  if (inState("unknown").length > 0) return false;

  const approved = inState("approved");
  const seal = approved.length > 0 && execution.sealSpentBy === null ? execution.seal : null;
  if (!(await checkWorkspace(attempt, parts, { approved, seal }))) return false;

  const queue = order.sort(calls.filter((call) => !call.inEngine));
  const cleared = queue.findLastIndex(({ state }) => state === "approved" || state === "allowed") + 1;
  for (const [index, call] of queue.slice(0, cleared).entries()) {
    if (call.state === "held") return false;
    const wasJustChecked = index === 0 && seal !== null;
    if (!wasJustChecked && !(await checkRefs(attempt, scope, call))) return false;
    if (!isSettled((await pipeline.perform(call)).state)) return false;
  }
  return true;
}

/** A branch may move while the calls before a push run. Returns whether the approval stands. */
async function checkRefs({ write }: LeasedTurn, scope: ToolScope, call: CallRecord): Promise<boolean> {
  const bound = call.state === "approved" ? call.hold?.bound : undefined;
  if (!bound || bound.refsMayMove || Object.keys(bound.refs).length === 0) return true;
  const { refs } = await findChangedInputs(bound, scope);
  if (refs.length > 0) await write((locked) => voidApprovals(locked, [call], { paths: refs, refsMoved: true }));
  return refs.length === 0;
}

/** One snapshot opens the turn's span and is compared with the seal, if any. Returns whether the approvals stand. */
async function checkWorkspace(
  { store, execution, signal, write, defer }: LeasedTurn,
  { ledger, policy, scope }: Parts,
  { approved, seal }: { approved: CallRecord[]; seal: string | null },
): Promise<boolean> {
  const spanIsOpen = await hasOpenSpan(store, execution.id);
  if (spanIsOpen && seal === null) return true;
  const [snapshot, ...changed] = await Promise.all([
    ledger.snapshot(signal),
    ...(seal === null ? [] : approved.map(({ hold }) => findChangedInputs(hold?.bound, scope))),
  ]);
  if (!spanIsOpen) defer((locked) => openSpan(locked, snapshot));
  // An approved call's start is written next. An engine might change files before it writes anything.
  if (approved.length === 0) await write(() => {});
  if (seal === null) return true;
  const inSnapshot = seal === snapshot ? [] : (await ledger.changes(seal, snapshot)).map(({ path }) => path);
  const paths = [...new Set([...changed.flatMap(({ files, refs }) => [...refs, ...files]), ...inSnapshot])];
  if (seal === snapshot && paths.length === 0) return true;
  const drift = { paths, refsMoved: changed.some(({ refs }) => refs.length > 0) };
  return write(async (locked) => {
    // Whoever accepts that files change has not agreed to push other commits.
    const by = !drift.refsMoved && (policy.acceptsDrift ? "policy" : await whoAcceptedDrift(locked, approved));
    await (by ? acceptDrift(locked, approved, { by, snapshot, paths }) : voidApprovals(locked, approved, drift));
    return Boolean(by);
  });
}

/** At the first failure the others are stopped and waited for, so that nothing outlives the attempt. */
async function all({ stop, signal }: LeasedTurn, work: Promise<CallRecord>[]): Promise<CallRecord[]> {
  await Promise.all(work.map((one) => one.catch(stop)));
  signal.throwIfAborted();
  return Promise.all(work);
}

/** Where policy restricts who approves a call, its own approvers must have accepted drift, and enough of them. */
async function whoAcceptedDrift(locked: LockedExecution, approved: CallRecord[]): Promise<string | null> {
  const { execution } = locked;
  if (execution.driftAcceptedBy === null) return null;
  const accepters = await listDriftAccepters(locked, execution.id);
  const isCovered = ({ hold, approvers }: CallRecord): boolean => {
    const terms = hold?.terms ?? ONE_PERSON;
    const agreed = approvers.filter(({ id }) => accepters.has(id));
    return (terms.approvers === 1 && !terms.notSubmitter) || termsAreMet(terms, agreed, execution.submitter);
  };
  return approved.every(isCovered) ? execution.driftAcceptedBy : null;
}

async function acceptDrift(
  locked: LockedExecution,
  approved: CallRecord[],
  { by, snapshot, paths }: { by: string; snapshot: string; paths: string[] },
): Promise<void> {
  const { id: executionId, orgId } = locked.execution;
  const changedPaths = paths.slice(0, LIMITS.approvals.changedPaths);
  locked.update({ seal: snapshot });
  locked.emit({ type: "drift.accepted", changed_paths: changedPaths, by });
  const detail = { changed_paths: changedPaths, call_ids: approved.map(({ id }) => id) };
  await recordAudit(locked, { orgId, executionId, actorName: by, action: "accept_drift", detail });
}

async function voidApprovals(
  locked: LockedExecution,
  approved: CallRecord[],
  { paths, refsMoved }: { paths: string[]; refsMoved: boolean },
): Promise<void> {
  const what = refsMoved
    ? "What would be pushed, or where to,"
    : paths.length === 1
      ? "A file"
      : `${paths.length} files`;
  const cause = `${what} changed after this call was shown, so its approval is void.`;
  const changedPaths = paths.slice(0, LIMITS.approvals.changedPaths);
  for (const call of approved) {
    const { terms = askedAfresh(ONE_PERSON), irreversible } = call.hold ?? {};
    const hold = { explanation: irreversible ? `${cause} ${irreversible}` : cause, terms, changedPaths, irreversible };
    await recordMove(locked, call, "void", { hold, approvers: [] });
  }
}

/** Ends a turn whose execution goes on later. Without a sealing, the turn never reached the workspace. */
export function rest({ write }: LeasedTurn, sealing: Sealing | undefined): Promise<void> {
  return write(async (locked) => {
    if (locked.execution.requested === "cancel") throw new MustEnd({ phase: "CANCELLED" });
    if (sealing) await seal(locked, sealing);
    await releaseWorkspace(locked);
    locked.update({ turnOpen: false });
    await settlePhase(locked);
    if (awaitsPerson(locked.execution)) locked.update({ stalledTurns: 0, error: null });
  });
}

async function seal(locked: LockedExecution, sealing: Sealing): Promise<void> {
  await closeSpan(locked, sealing.snapshot);
  const calls = await listOpenCalls(locked, locked.execution.id);
  // Approvals stay bound to what their approvers saw if their batch has not begun, or broke off in an unknown call.
  const has = (wanted: CallState): boolean => calls.some(({ state }) => state === wanted);
  const unspent = has("approved") && (locked.execution.sealSpentBy === null || has("unknown"));
  const snapshot = (unspent && locked.execution.seal) || sealing.snapshot;
  locked.update({ seal: snapshot, sealSpentBy: null });

  const offerIds: string[] = [];
  for (const call of calls) {
    const { hold, state } = call;
    const bound = sealing.inputs?.get(call.id)?.bound;
    if (hold && (state === "held" || state === "unknown")) {
      await recordHold(locked, call.id, { ...hold, bound });
      offerIds.push(await insertApproval(locked, call, hold, { ...sealing, snapshot }));
    } else if (hold?.bound && bound && state === "approved" && !unspent) {
      // Like the seal, this moves past what the calls approved with it have done.
      const { command, files } = bound;
      const refs = hold.bound.refsMayMove || command !== hold.bound.command ? bound.refs : hold.bound.refs;
      await recordHold(locked, call.id, { ...hold, bound: { ...hold.bound, command, files, refs } });
    }
  }
  if (offerIds.length > 0) await enqueueNotice(locked, "waiting", offerIds);
}
