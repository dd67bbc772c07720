// What a turn does before it wakes the engine: recover, check the seal, and perform what was approved.
import { isSettled } from "../domain/call.js";
import { askedAfresh, ONE_PERSON } from "../domain/offer.js";
import type { CallRecord } from "../domain/records.js";
import type { Policy } from "../policy/index.js";
import { recordAudit } from "../store/audit.js";
import { openCalls, recordMove } from "../store/calls.js";
import { loadExecution } from "../store/executions.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { hasOpenSpan, openSpan } from "../store/spans.js";
import type { Pipeline } from "../tools/pipeline/pipeline.js";
import type { Ledger } from "../workspace/ledger.js";
import type { Attempt } from "./attempt.js";

const MAX_CHANGED_PATHS = 1000;

interface Parts {
  pipeline: Pipeline;
  ledger: Ledger;
  policy: Policy;
}

/** True when every call that was under way or cleared has settled, so that the engine may go on. */
export async function finishClearedCalls(attempt: Attempt, parts: Parts): Promise<boolean> {
  const { pipeline } = parts;
  const { store } = attempt;
  let { execution } = attempt;
  let calls = await openCalls(store.db, execution.id);
  const inState = (state: CallRecord["state"]): CallRecord[] =>
    calls.filter((call) => call.state === state && !call.inEngine);

  if (inState("running").length > 0) {
    await all(attempt, inState("running").map(pipeline.recover));
    [execution, calls] = await Promise.all([loadExecution(store.db, execution.id), openCalls(store.db, execution.id)]);
  }
  if (inState("unknown").length > 0) return false;

  const approved = inState("approved");
  const seal = approved.length > 0 && execution.sealSpentBy === null ? execution.seal : null;
  if (!(await checkWorkspace(attempt, parts, { approved, seal }))) return false;

  for (const call of approved) if (!isSettled((await pipeline.perform(call)).state)) return false;
  const allowed = await all(attempt, inState("allowed").map(pipeline.perform));
  return allowed.every(({ state }) => isSettled(state));
}

/** One snapshot opens the turn's span and is compared with the seal, if any. Returns whether the approvals stand. */
async function checkWorkspace(
  { store, execution, signal, write, defer }: Attempt,
  { ledger, policy }: Parts,
  { approved, seal }: { approved: CallRecord[]; seal: string | null },
): Promise<boolean> {
  const spanIsOpen = await hasOpenSpan(store.db, execution.id);
  if (spanIsOpen && seal === null) return true;
  const snapshot = await ledger.snapshot(signal);
  if (!spanIsOpen) defer((locked) => openSpan(locked, snapshot));
  // An approved call's start is written next. An engine might change files before it writes anything.
  if (approved.length === 0) await write(() => {});
  if (seal === null || seal === snapshot) return true;
  const paths = (await ledger.changes(seal, snapshot)).map(({ path }) => path);
  return write((locked) => answerDrift(locked, { approved, snapshot, paths, policy }));
}

/** At the first failure the others are stopped and waited for, so that nothing outlives the attempt. */
async function all({ stop, signal }: Attempt, work: Promise<CallRecord>[]): Promise<CallRecord[]> {
  await Promise.all(work.map((one) => one.catch(stop)));
  signal.throwIfAborted();
  return Promise.all(work);
}

interface Drift {
  approved: CallRecord[];
  snapshot: string;
  paths: string[];
  policy: Policy;
}

/** Voids the batch, unless the drift is accepted. Returns whether the approvals still stand. */
async function answerDrift(locked: LockedExecution, { approved, snapshot, paths, policy }: Drift): Promise<boolean> {
  const changedPaths = paths.slice(0, MAX_CHANGED_PATHS);
  const { id: executionId, orgId, driftAcceptedBy } = locked.execution;
  // Where policy restricts who approves, an outsider's word from an earlier call does not count.
  const covers = ({ hold, approvers }: CallRecord): boolean =>
    (hold?.terms.approvers === 1 && !hold.terms.notSubmitter) || approvers.some(({ name }) => name === driftAcceptedBy);
  const by = policy.acceptsDrift ? "policy" : approved.every(covers) && driftAcceptedBy;
  if (by) {
    locked.update({ seal: snapshot });
    locked.emit({ type: "drift.accepted", changed_paths: changedPaths, by });
    const detail = { changed_paths: changedPaths, call_ids: approved.map(({ id }) => id) };
    await recordAudit(locked, { orgId, executionId, actorName: by, action: "accept_drift", detail });
    return true;
  }
  const explanation = `${paths.length === 1 ? "A file" : `${paths.length} files`} changed after this call was shown, so its approval is void.`;
  for (const call of approved) {
    const terms = call.hold?.terms ?? askedAfresh(ONE_PERSON);
    const irreversible = call.hold?.irreversible;
    const hold = { explanation: [explanation, irreversible].join(" ").trim(), terms, changedPaths, irreversible };
    await recordMove(locked, call, "void", { hold, approvers: [] });
  }
  return false;
}
