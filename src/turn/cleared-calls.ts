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
  const { pipeline, ledger } = parts;
  const { store, execution, signal, write } = attempt;
  const inState = async (state: CallRecord["state"]): Promise<CallRecord[]> =>
    (await openCalls(store.db, execution.id)).filter((call) => call.state === state && !call.inEngine);

  await all(attempt, (await inState("running")).map(pipeline.recover));
  if ((await inState("unknown")).length > 0) return false;

  const approved = await inState("approved");
  const { seal, sealSpentBy } = await loadExecution(store.db, execution.id);
  const mustCheck = approved.length > 0 && sealSpentBy === null;
  const spanIsOpen = await hasOpenSpan(store.db, execution.id);
  if (mustCheck || !spanIsOpen) {
    const snapshot = await ledger.snapshot(signal);
    const drift = mustCheck && seal !== null && seal !== snapshot ? await ledger.changes(seal, snapshot) : undefined;
    const stands = await write(async (locked) => {
      if (!spanIsOpen) await openSpan(locked, snapshot);
      return (
        !drift ||
        answerDrift(locked, { approved, snapshot, paths: drift.map(({ path }) => path), policy: parts.policy })
      );
    });
    if (!stands) return false;
  }

  for (const call of approved) if (!isSettled((await pipeline.perform(call)).state)) return false;
  const allowed = await all(attempt, (await inState("allowed")).map(pipeline.perform));
  return allowed.every(({ state }) => isSettled(state));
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
    await recordMove(locked, call, "void", { hold: { explanation, terms, changedPaths }, approvers: [] });
  }
  return false;
}
