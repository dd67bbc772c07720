// Both ends of a wait for approval: one turn seals and suspends, and the next checks the seal and performs the calls.
import { askedAfresh, ONE_PERSON, termsAreMet } from "../domain/approval.js";
import { type CallState, isSettled } from "../domain/call.js";
import { HoldfastError } from "../domain/errors.js";
import { awaitsPerson, waitsBesideCommand } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import { argsToRun, type CallRecord } from "../domain/records.js";
import type { Exhibit } from "../domain/schemas.js";
import { msBetween } from "../domain/time.js";
import { insertApproval, listDriftAccepters, recordHold, type Sealing } from "../store/approvals.js";
import { recordAudit } from "../store/audit.js";
import { listOpenCalls, recordMove } from "../store/calls.js";
import { loadExecution } from "../store/executions.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { enqueueNotice } from "../store/outbox.js";
import { settlePhase } from "../store/phases.js";
import { closeSpan, hasOpenSpan, openSpan } from "../store/review.js";
import { releaseWorkspace } from "../store/workspaces.js";
import type { Tool } from "../tools/tool.js";
import { describeCheckout } from "../workspace/checkout.js";
import { collectCallInputs, findChangedInputs, markSessionStart } from "./call-inputs.js";
import { type LeasedTurn, MustEnd, type TurnContext } from "./context.js";

const PUSH_CHANGED = "What would be pushed, or where to, changed";

/** Seals: snapshots the workspace, and opens an approval against that snapshot for each call that needs a person. */
export async function sealAndSuspend(
  turn: TurnContext,
  recordWait: (locked: LockedExecution) => Promise<void>,
): Promise<void> {
  const sealing: Sealing = {
    snapshot: await turn.ledger.snapshot(),
    inputs: await collectCallInputs(turn),
    workspaceDir: turn.scope.workspaceDir,
    ttlSeconds: turn.policy.approvalTtlSeconds,
    findExhibits: (call) => findToolExhibits(turn.tools(), call),
  };
  await suspend(turn, async (locked) => {
    await recordWait(locked);
    await seal(locked, sealing);
  });
}

/** Closes a turn whose execution goes on later. `first` is written in the same transaction. */
export function suspend({ write }: LeasedTurn, first?: (locked: LockedExecution) => Promise<void>): Promise<void> {
  return write(async (locked) => {
    if (locked.execution.requested === "cancel") throw new MustEnd({ phase: "CANCELLED" });
    await first?.(locked);
    if (!keepsWorkspace(locked)) await releaseWorkspace(locked);
    locked.update({ turnOpen: false });
    await settlePhase(locked);
    if (awaitsPerson(locked.execution)) locked.update({ stalledTurns: 0, error: null });
  });
}

/** No other run should work beside a command, or find the work half done only because a provider was slow. */
function keepsWorkspace({ execution, now }: LockedExecution): boolean {
  const { wait } = execution;
  if (waitsBesideCommand(execution)) return true;
  return wait?.reason === "model" && msBetween(now, wait.until) <= LIMITS.models.totalWaitMs;
}

async function seal(locked: LockedExecution, sealing: Sealing): Promise<void> {
  await closeSpan(locked, sealing.snapshot);
  const calls = await listOpenCalls(locked, locked.execution.id);
  // Approvals stay bound to what their approvers saw if their batch has not begun, or broke off in an unknown call.
  const has = (wanted: CallState): boolean => calls.some(({ state }) => state === wanted);
  const unspent = has("approved") && (locked.execution.sealSpentBy === null || has("unknown"));
  const snapshot = (unspent && locked.execution.seal) || sealing.snapshot;
  locked.update({ seal: snapshot, sealSpentBy: null });

  const { branch } = locked.execution;
  const approvalIds: string[] = [];
  for (const call of calls) {
    const { hold, state } = call;
    const bound = sealing.inputs?.get(call.id)?.bound;
    if (hold && (state === "held" || state === "unknown")) {
      await recordHold(locked, call.id, { ...hold, bound: bound && { ...bound, branch } });
      approvalIds.push(await insertApproval(locked, call, hold, { ...sealing, snapshot }));
    } else if (hold?.bound && bound && state === "approved" && !unspent) {
      // Like the seal, the call's inputs now include what the earlier calls of its batch changed.
      const { command, files } = bound;
      const refs = hold.bound.refsMayMove || command !== hold.bound.command ? bound.refs : hold.bound.refs;
      await recordHold(locked, call.id, { ...hold, bound: { ...hold.bound, command, files, refs, branch } });
    }
  }
  if (approvalIds.length > 0) await enqueueNotice(locked, "waiting", approvalIds);
}

function findToolExhibits(tools: readonly Tool[], call: CallRecord): Exhibit[] | undefined {
  const tool = tools.find(({ name }) => name === call.tool);
  try {
    return tool?.exhibits?.(tool.parse(argsToRun(call)));
  } catch (error) {
    // Arguments that are no longer valid are refused when the call is performed.
    if (error instanceof HoldfastError) return undefined;
    throw error;
  }
}

/**
 * Re-attaches to the calls that were left running, checks the seal, then performs the cleared calls in order.
 * True when all of them have settled, so that the engine may go on.
 */
export async function performApprovedCalls(turn: TurnContext): Promise<boolean> {
  const { store, pipeline } = turn;
  let { execution } = turn;
  await markSessionStart(turn.scope);
  const listPipelineCalls = async () => (await listOpenCalls(store, execution.id)).filter((call) => !call.inEngine);
  let calls = await listPipelineCalls();

  const running = calls.filter(({ state }) => state === "running");
  if (running.length > 0) {
    // At the first failure the others are stopped and waited for, so that nothing outlives the turn.
    await Promise.all(running.map((call) => pipeline.recover(call).catch(turn.stop)));
    turn.signal.throwIfAborted();
    [execution, calls] = await Promise.all([loadExecution(store, execution.id), listPipelineCalls()]);
  }
  if (calls.some(({ state }) => state === "unknown")) return false;

  // What still runs is a `wait`. It holds back the calls after it, but not those of another sub-agent.
  const waits = calls.filter(({ state }) => state === "running");
  const isHeldBack = (call: CallRecord): boolean =>
    [call, ...turn.order.openBefore(call)].some(({ id }) => waits.some((wait) => wait.id === id));
  calls = calls.filter((call) => !isHeldBack(call));

  const approved = calls.filter(({ state }) => state === "approved");
  const sealed = approved.length > 0 && execution.sealSpentBy === null ? execution.seal : null;
  if (!(await checkSeal(turn, approved, sealed))) return false;

  const queue = turn.order.sort(calls);
  const cleared = queue.findLastIndex(({ state }) => state === "approved" || state === "allowed") + 1;
  for (const [index, call] of queue.slice(0, cleared).entries()) {
    if (call.state === "held") return false;
    const wasJustChecked = index === 0 && sealed !== null;
    if (!wasJustChecked && !(await checkRefs(turn, call))) return false;
    if (!isSettled((await pipeline.perform(call)).state)) return false;
  }
  return waits.every(({ parentCallId }) => parentCallId !== null);
}

/** One snapshot opens the turn's span and is compared with the sealed one, if any. Returns whether the approvals stand. */
async function checkSeal(turn: TurnContext, approved: CallRecord[], sealed: string | null): Promise<boolean> {
  const { ledger, write } = turn;
  const spanIsOpen = await hasOpenSpan(turn.store, turn.execution.id);
  if (spanIsOpen && sealed === null) return true;
  const [snapshot, ...changed] = await Promise.all([
    ledger.snapshot(),
    ...(sealed === null ? [] : approved.map(({ hold }) => findChangedInputs(hold?.bound, turn.scope))),
  ]);
  if (!spanIsOpen) turn.defer((locked) => openSpan(locked, snapshot));
  // An approved call's start is written next. An engine might change files before it writes anything.
  if (approved.length === 0) await write(() => {});
  if (sealed === null) return true;
  const inSnapshot = sealed === snapshot ? [] : (await ledger.changes(sealed, snapshot)).map(({ path }) => path);
  const paths = [...new Set([...changed.flatMap(({ files, refs }) => [...refs, ...files]), ...inSnapshot])];
  const refsMoved = changed.some(({ refs }) => refs.length > 0);
  const moved = refsMoved ? PUSH_CHANGED : await describeBranchChange(turn, approved);
  if (sealed === snapshot && paths.length === 0 && !moved) return true;

  return write(async (locked) => {
    // Whoever accepts that files change has not agreed to push other commits, or to work on another branch.
    const by = !moved && (turn.policy.acceptsDrift ? "policy" : await findDriftAccepter(locked, approved));
    if (!by) {
      await voidApprovals(locked, approved, paths, moved);
      return false;
    }
    const { id: executionId, orgId } = locked.execution;
    const detail = {
      changed_paths: paths.slice(0, LIMITS.approvals.changedPaths),
      call_ids: approved.map(({ id }) => id),
    };
    locked.update({ seal: snapshot });
    locked.emit({ type: "drift.accepted", changed_paths: detail.changed_paths, by });
    await recordAudit(locked, { orgId, executionId, actorName: by, action: "accept_drift", detail });
    return true;
  });
}

async function describeBranchChange({ session, scope }: TurnContext, approved: CallRecord[]) {
  const { branch } = await describeCheckout(session.workspace, scope.workspaceDir);
  const shown = approved.map(({ hold }) => hold?.bound?.branch).find((it) => it !== undefined && it !== branch);
  return shown === undefined ? undefined : `The branch changed from ${shown ?? "none"} to ${branch ?? "none"}`;
}

/** A branch may move while the calls before a push run. Returns whether the approval stands. */
async function checkRefs({ write, scope }: TurnContext, call: CallRecord): Promise<boolean> {
  const bound = call.state === "approved" ? call.hold?.bound : undefined;
  if (!bound || bound.refsMayMove || Object.keys(bound.refs).length === 0) return true;
  const { refs } = await findChangedInputs(bound, scope);
  if (refs.length > 0) await write((locked) => voidApprovals(locked, [call], refs, PUSH_CHANGED));
  return refs.length === 0;
}

/** Where policy restricts who approves a call, its own approvers must have accepted drift, and enough of them. */
async function findDriftAccepter(locked: LockedExecution, approved: CallRecord[]): Promise<string | null> {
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

async function voidApprovals(
  locked: LockedExecution,
  approved: CallRecord[],
  paths: string[],
  change = paths.length === 1 ? "A file changed" : `${paths.length} files changed`,
): Promise<void> {
  const suspect = locked.execution.background.length > 0 ? " The agent has a command in the background." : "";
  const cause = `${change} after this call was shown, so its approval is void.${suspect}`;
  const changedPaths = paths.slice(0, LIMITS.approvals.changedPaths);
  for (const call of approved) {
    const { terms = askedAfresh(ONE_PERSON), irreversible } = call.hold ?? {};
    const hold = { explanation: irreversible ? `${cause} ${irreversible}` : cause, terms, changedPaths, irreversible };
    await recordMove(locked, call, "void", { hold, approvers: [] });
  }
}
