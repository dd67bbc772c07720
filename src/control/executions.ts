// Reading an execution, and steering it. submit.ts makes one.
import type { Execution, OutputPage, ToolCall } from "../api/executions.js";
import type { ExecutionFilter } from "../api/filters.js";
import { toApproval, toExecutionSummary, toToolCall } from "../api/views.js";
import { withoutExitRemark } from "../domain/call-result.js";
import { HoldfastError } from "../domain/errors.js";
import { type ExecutionRecord, hasEnded } from "../domain/execution.js";
import { computeDigest } from "../domain/ids.js";
import { LIMITS } from "../domain/limits.js";
import type { Actor, CallRecord } from "../domain/records.js";
import { shorten } from "../domain/text.js";
import { loadMask } from "../store/agents.js";
import { closePendingApprovals, listPendingApprovals } from "../store/approvals.js";
import { type BlobSlice, outputBlobKey } from "../store/blobs/blobs.js";
import { findCall, findCallIdsByPrefix, listCalls, listLatestCalls } from "../store/calls.js";
import { listStoredEvents, planEventBatch } from "../store/event-stream.js";
import { findDefinition, listEvents, loadExecution } from "../store/executions.js";
import { type LockedExecution, toExecutionRef, writeExecution } from "../store/locked-execution.js";
import { resolveId } from "../store/lookup.js";
import { addNote, findSteeringDigest, insertSteeringKey } from "../store/notes.js";
import { enqueueSignal } from "../store/outbox.js";
import { recordEnding, settlePhase, wakeAgent } from "../store/phases.js";
import { searchExecutions } from "../store/search.js";
import { loadSession } from "../store/sessions.js";
import { leaveQueue } from "../store/workspace-queue.js";
import { readBackgroundSpool } from "../tools/shell/output.js";
import { checkOwnWork } from "./access.js";
import { type Control, operation } from "./control.js";
import { type PageRequest, pageByCreation, parseCursor, toPage } from "./paging.js";
import { loadPlan } from "./plan-state.js";
import { describeWait } from "./waiting.js";

export const LONGEST_CHARACTER_BYTES = 4;

const NOT_AN_ANSWER = "The agent reads this message once its question is answered or skipped.";

type ListRequest = PageRequest & ExecutionFilter & { sessionId?: string };
type ByteRange = { offset: number; limit: number };

/** The actor's org's execution with this id or prefix. */
export async function findExecution({ store }: Control, actor: Actor, id: string): Promise<ExecutionRecord> {
  return loadExecution(store, await resolveId(store, "executions", actor.orgId, id));
}

export const readExecution = operation("viewer", async (control, caller, id: string) =>
  loadExecutionView(control, await findExecution(control, caller, id)),
);

export async function loadExecutionView({ store }: Control, execution: ExecutionRecord): Promise<Execution> {
  for (;;) {
    const session = await loadSession(store, execution.sessionId);
    const approvals = await listPendingApprovals(store, execution.id);
    const latest = await loadLatestCallViews(store, execution);
    const { model = null, mode = "work" } = (await findDefinition(store, execution.id)) ?? {};
    const waitingFor = await describeWait(store, execution);
    // The phase and the approvals must be of one moment. They only change together with the phase or the turn.
    const again = await loadExecution(store, execution.id);
    if (again.phase === execution.phase && again.turnSeq === execution.turnSeq) {
      return {
        ...toExecutionSummary(execution, session, waitingFor),
        model,
        mode,
        pending_approvals: approvals.map(toApproval),
        tool_calls: latest,
        background_commands: execution.background
          .filter(({ end }) => !end)
          .map(({ callId, title, startedAt }) => ({ call_id: callId, title, started_at: startedAt })),
        result: execution.result,
        output: execution.output ?? undefined,
        plan: await loadPlan(store, execution, mode),
        last_event_id: execution.lastEventId,
      };
    }
    execution = again;
  }
}

/** Oldest first. */
async function loadLatestCallViews(store: Control["store"], { id, background }: ExecutionRecord): Promise<ToolCall[]> {
  // The journal has a background command's end only once the model has been told.
  const withEnd = (call: CallRecord): CallRecord => {
    const end = background.find(({ callId }) => callId === call.id)?.end;
    return end && call.outcome
      ? { ...call, outcome: { ...call.outcome, background: end.state, exitCode: end.exitCode } }
      : call;
  };
  const views: ToolCall[] = [];
  for await (const batch of listLatestCalls(store, id, LIMITS.executions.shownCalls)) {
    // A shortened text keeps the whole one in memory, and a copy does not.
    views.push(...structuredClone(batch.map(withEnd).map(toToolCall)));
  }
  return views.reverse();
}

/** Newest first. */
export const listExecutions = operation("viewer", async ({ store }, { orgId }, request: ListRequest = {}) => {
  const { sessionId } = request;
  const scope = sessionId ? { sessionId: await resolveId(store, "sessions", orgId, sessionId) } : { orgId };
  return pageByCreation(
    request,
    (range) => searchExecutions(store, scope, request, range),
    async (execution) =>
      toExecutionSummary(
        execution,
        await loadSession(store, execution.sessionId),
        await describeWait(store, execution),
      ),
  );
});

/** The execution as it is now, and a way to read its events for as long as the caller follows it. */
export const openEvents = operation("viewer", async (control, caller, id: string) => {
  const execution = await findExecution(control, caller, id);
  return {
    execution,
    read: (afterId: number) => readEvents(control, execution.id, afterId),
    planBatch: (afterId: number) => planEventBatch(control.store, execution.id, afterId),
    readStored: (afterId: number, count: number) => listStoredEvents(control.store, execution.id, afterId, count),
  };
});

/** For an execution that the caller has already been allowed to see. */
export const readEvents = ({ store }: Control, executionId: string, after: number, limit = 500) =>
  listEvents(store, executionId, { after, limit });

/** Oldest first. */
export const listToolCalls = operation("viewer", async (control, caller, id: string, page: PageRequest) => {
  const { cursor, limit = LIMITS.api.defaultPageItems } = page;
  const execution = await findExecution(control, caller, id);
  const after = cursor ? Number(parseCursor(cursor, /^\d{1,9}$/)[0]) : 0;
  const calls = listCalls(control.store, execution.id, { after, limit: limit + 1 });
  return toPage(calls, limit, (call) => [call.position], toToolCall);
});

/** A page of what a call printed. A call without stored output gives the result that the model read. */
export const readOutput = operation("viewer", async (control, caller, id: string, call: string, range: ByteRange) => {
  const { offset, limit } = range;
  const execution = await findExecution(control, caller, id);
  const callId = await findCallId(control, execution.id, call);
  // One byte more shows whether the page would end inside a character.
  const maxBytes = limit + 1;
  const stored =
    (await control.store.blobs.read(outputBlobKey(execution.sessionId, callId), offset, maxBytes)) ??
    readBackgroundSpool(control.home, execution, { callId, offset, maxBytes });
  if (stored) return toOutputPage(stored, range);
  const { text = "", exitCode, background } = (await findCall(control.store, callId))?.outcome ?? {};
  // The output of one that runs on another host is not here yet, and its result only says that it started.
  if (background) return toOutputPage({ bytes: Buffer.alloc(0), size: 0 }, range);
  const result = Buffer.from(exitCode === undefined ? text : withoutExitRemark(text));
  return toOutputPage({ bytes: result.subarray(offset, offset + limit + 1), size: result.length }, range);
});

export async function findCallId(control: Control, executionId: string, typed: string): Promise<string> {
  const start = `call_${/^(?:call_)?([0-9a-f]{1,40})$/.exec(typed.toLowerCase())?.[1]}`;
  const [match, another] = await findCallIdsByPrefix(control.store, executionId, start);
  if (!match)
    throw new HoldfastError(
      "not_found",
      `Execution ${executionId} has no such call; \`holdfast status\` shows the ids.`,
    );
  if (another) throw new HoldfastError("ambiguous_id", "More than one call starts so; give more of the id.");
  return match;
}

function toOutputPage({ bytes, size }: BlobSlice, { offset, limit }: ByteRange): OutputPage {
  const continuesCharacter = (index: number): boolean => ((bytes[index] ?? 0) & 0xc0) === 0x80;
  let end = Math.min(limit, bytes.length);
  while (continuesCharacter(end) && limit - end < LONGEST_CHARACTER_BYTES - 1) end--;
  return { text: bytes.toString("utf8", 0, end), offset, next_offset: offset + end < size ? offset + end : null, size };
}

export type Command = "pause" | "resume" | "cancel";

/** Records the request. A turn that is under way acts on it; a suspended execution changes phase here. */
export const commandExecution = operation("submitter", async (control, caller, id: string, name: Command) => {
  const execution = await findExecution(control, caller, id);
  checkOwnWork(caller, [execution.submitter], "approver");
  await writeExecution(control.store, toExecutionRef(execution), async (locked) => {
    const { phase, requested, startedAt } = locked.execution;
    if (name === "cancel" && (phase === "CANCELLED" || requested === "cancel")) return;
    checkOpen(locked);
    locked.update({ requested: name === "resume" ? null : name, movedAt: locked.now });
    if (name !== "cancel") await settlePhase(locked);
    else if (startedAt === null) await recordEnding(locked, { phase: "CANCELLED" });
    else {
      await closePendingApprovals(locked, "cancelled");
      await leaveQueue(locked);
    }
    await enqueueSignal(locked, name);
  });
  return readExecution(control, caller, execution.id);
});

/** Gives the model a message to read at its next step. It decides no approval: a message is never consent. */
export const steerExecution = operation(
  "submitter",
  async (control, caller, id: string, message: string, key?: string) => {
    const { store } = control;
    const execution = await findExecution(control, caller, id);
    checkOwnWork(caller, [execution.submitter], "admin");
    const text = (await loadMask(store, execution)).text(message);
    await writeExecution(store, toExecutionRef(execution), async (locked) => {
      if (key !== undefined && !(await claimSteeringKey(locked, key, text))) return;
      checkOpen(locked);
      await addNote(locked, { ...toExecutionRef(execution), text, steering: true });
      locked.emit({ type: "user.message", text: shorten(text, LIMITS.executions.echoedMessageChars), by: caller.name });
      const pending = await listPendingApprovals(locked, execution.id);
      if (pending.some(({ shown }) => shown.reason === "question"))
        locked.emit({ type: "notice", text: NOT_AN_ANSWER });
      await wakeAgent(locked);
    });
    return readExecution(control, caller, execution.id);
  },
);

/** False if the message has been stored before. */
async function claimSteeringKey(locked: LockedExecution, idempotencyKey: string, text: string): Promise<boolean> {
  const [executionId, requestDigest] = [locked.execution.id, computeDigest(text)];
  const earlier = await findSteeringDigest(locked, executionId, idempotencyKey);
  if (earlier === requestDigest) return false;
  if (earlier)
    throw new HoldfastError(
      "idempotency_conflict",
      "That Idempotency-Key was used for another message; send a new key.",
    );
  await insertSteeringKey(locked, { executionId, idempotencyKey, requestDigest });
  return true;
}

export function checkOpen({ execution: { id, sessionId, phase, requested } }: LockedExecution): void {
  if (!hasEnded(phase) && requested !== "cancel") return;
  const state = hasEnded(phase) ? `has ended as ${phase}` : "is being cancelled";
  throw new HoldfastError(
    "execution_ended",
    `Execution ${id} ${state}; go on with \`holdfast run --session ${sessionId}\`.`,
  );
}
