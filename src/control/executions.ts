import type { Page } from "../api/common.js";
import type { ExecutionEvent } from "../api/events.js";
import type { Execution, ExecutionSummary, OutputPage, ToolCall } from "../api/executions.js";
import { toApproval, toExecutionSummary, toToolCall } from "../api/views.js";
import { withoutExitRemark } from "../domain/call-result.js";
import { HoldfastError } from "../domain/errors.js";
import { type ExecutionRecord, hasEnded, type Phase } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import type { Actor } from "../domain/records.js";
import { shorten } from "../domain/text.js";
import { loadMask } from "../store/agents.js";
import { cancelPendingApprovals, listPendingApprovals } from "../store/approvals.js";
import { type BlobSlice, outputBlobKey } from "../store/blobs/blobs.js";
import { findCall, findCallIdsByPrefix, listCalls, listLatestCalls } from "../store/calls.js";
import { listEvents } from "../store/events.js";
import { findDefinition, listExecutionRecords, loadExecution } from "../store/executions.js";
import { type LockedExecution, toExecutionRef, writeExecution } from "../store/locked-execution.js";
import { resolveId } from "../store/lookup.js";
import { addNote } from "../store/notes.js";
import { enqueueSignal } from "../store/outbox.js";
import { recordEnding, settlePhase } from "../store/phases.js";
import { loadSession } from "../store/sessions.js";
import type { Control } from "./control.js";
import { type PageRequest, pageOf, parseCursor, parseTimeCursor } from "./paging.js";

/** The actor's org's execution with this id or prefix. */
export async function findExecution({ store }: Control, actor: Actor, id: string): Promise<ExecutionRecord> {
  return loadExecution(store, await resolveId(store, "executions", actor.orgId, id));
}

export async function readExecution(control: Control, actor: Actor, id: string): Promise<Execution> {
  const { store } = control;
  for (let execution = await findExecution(control, actor, id); ; ) {
    const session = await loadSession(store, execution.sessionId);
    const offers = await listPendingApprovals(store, execution.id);
    const latest = await listLatestCalls(store, execution.id, LIMITS.executions.shownCalls);
    const { model = null, mode = "work" } = (await findDefinition(store, execution.id)) ?? {};
    // The phase and the offers must be of one moment. They only change together with the phase or the turn.
    const again = await loadExecution(store, execution.id);
    if (again.phase === execution.phase && again.turnSeq === execution.turnSeq) {
      return {
        ...toExecutionSummary(execution, session),
        model,
        mode,
        pending_approvals: offers.map(toApproval),
        tool_calls: latest.map(toToolCall),
        result: execution.result,
        output: execution.output ?? undefined,
        last_event_id: execution.lastEventId,
      };
    }
    execution = again;
  }
}

/** Newest first. */
export async function listExecutions(
  { store }: Control,
  actor: Actor,
  {
    sessionId,
    phase,
    cursor,
    limit = LIMITS.api.defaultPageItems,
  }: PageRequest & { sessionId?: string; phase?: Phase } = {},
): Promise<Page<ExecutionSummary>> {
  const scope = sessionId
    ? { sessionId: await resolveId(store, "sessions", actor.orgId, sessionId) }
    : { orgId: actor.orgId };
  const executions = await listExecutionRecords(
    store,
    { scope, phase },
    { after: parseTimeCursor(cursor), limit: limit + 1 },
  );
  const rows = await Promise.all(
    executions.map(async (execution) => toExecutionSummary(execution, await loadSession(store, execution.sessionId))),
  );
  return pageOf(rows, limit, { keyOf: (row) => [row.created_at, row.id], itemOf: (row) => row });
}

/** Oldest first. */
export async function listToolCalls(
  control: Control,
  actor: Actor,
  { executionId, cursor, limit = LIMITS.api.defaultPageItems }: PageRequest & { executionId: string },
): Promise<Page<ToolCall>> {
  const execution = await findExecution(control, actor, executionId);
  const after = cursor ? Number(parseCursor(cursor, /^\d{1,9}$/)[0]) : 0;
  const calls = await listCalls(control.store, execution.id, { after, limit: limit + 1 });
  return pageOf(calls, limit, { keyOf: (call) => [call.position], itemOf: toToolCall });
}

/** The events after `afterId`, of an execution whose whole id the caller has already been allowed to see. */
export function readEvents(
  { store }: Control,
  executionId: string,
  afterId: number,
  limit = 500,
): Promise<ExecutionEvent[]> {
  return listEvents(store, executionId, { after: afterId, limit });
}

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

export const LONGEST_CHARACTER_BYTES = 4;

interface OutputRequest {
  executionId: string;
  callId: string;
  offset: number;
  limit: number;
}

/** A page of what a call printed. A call without stored output gives the result that the model read. */
export async function readOutput(control: Control, actor: Actor, request: OutputRequest): Promise<OutputPage> {
  const { offset, limit } = request;
  const execution = await findExecution(control, actor, request.executionId);
  const callId = await findCallId(control, execution.id, request.callId);
  // One byte more shows whether the page would end inside a character.
  const stored = await control.store.blobs.read(outputBlobKey(execution.sessionId, callId), offset, limit + 1);
  if (stored) return toOutputPage(stored, request);
  const { text = "", exitCode } = (await findCall(control.store, callId))?.outcome ?? {};
  const result = Buffer.from(exitCode === undefined ? text : withoutExitRemark(text));
  return toOutputPage({ bytes: result.subarray(offset, offset + limit + 1), size: result.length }, request);
}

function toOutputPage({ bytes, size }: BlobSlice, { offset, limit }: OutputRequest): OutputPage {
  const continuesCharacter = (index: number): boolean => ((bytes[index] ?? 0) & 0xc0) === 0x80;
  let end = Math.min(limit, bytes.length);
  while (continuesCharacter(end) && limit - end < LONGEST_CHARACTER_BYTES - 1) end--;
  return { text: bytes.toString("utf8", 0, end), offset, next_offset: offset + end < size ? offset + end : null, size };
}

export type Command = "pause" | "resume" | "cancel";

/** Records the request. A turn that is under way acts on it; an execution at rest changes phase here. */
export async function commandExecution(
  control: Control,
  actor: Actor,
  executionId: string,
  name: Command,
): Promise<void> {
  const execution = await findExecution(control, actor, executionId);
  await writeExecution(control.store, toExecutionRef(execution), async (locked) => {
    const { phase, requested, startedAt } = locked.execution;
    if (name === "cancel" && (phase === "CANCELLED" || requested === "cancel")) return;
    checkOpen(locked);
    locked.update({ requested: name === "resume" ? null : name, movedAt: locked.now });
    if (name !== "cancel") await settlePhase(locked);
    else if (startedAt === null) await recordEnding(locked, { phase: "CANCELLED" });
    else await cancelPendingApprovals(locked);
    await enqueueSignal(locked, name);
  });
}

/** Gives the model a message to read at its next step. It answers no offer: a message is never consent. */
export async function steerExecution(
  control: Control,
  actor: Actor,
  executionId: string,
  message: string,
): Promise<void> {
  const { store } = control;
  const execution = await findExecution(control, actor, executionId);
  const text = (await loadMask(store, execution)).text(message);
  await writeExecution(store, toExecutionRef(execution), async (locked) => {
    checkOpen(locked);
    await addNote(locked, { ...toExecutionRef(execution), text, steering: true });
    locked.emit({ type: "user.message", text: shorten(text, LIMITS.executions.echoedMessageChars), by: actor.name });
  });
}

function checkOpen({ execution: { id, sessionId, phase, requested } }: LockedExecution): void {
  if (!hasEnded(phase) && requested !== "cancel") return;
  const state = hasEnded(phase) ? `has ended as ${phase}` : "is being cancelled";
  throw new HoldfastError(
    "execution_ended",
    `Execution ${id} ${state}; go on with \`holdfast run --session ${sessionId}\`.`,
  );
}
