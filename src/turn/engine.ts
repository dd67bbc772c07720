// The turn's side of the harness port: runs the engine, and serves what the engine asks of its `Turn`.

import { mkdir, rm, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { engineDirectory, FILES_MOUNT, filesDirectory } from "../config/home.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import { CALL_STATUS, isSettled } from "../domain/call.js";
import { toCallResult } from "../domain/call-result.js";
import { type Failure, HoldfastError } from "../domain/errors.js";
import type { Ending } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import { argsToRun, type CallRecord, type ExecutionInput, findWorktree } from "../domain/records.js";
import type { ModelUsage, Usage } from "../domain/schemas.js";
import { toThreadId } from "../domain/temporal-names.js";
import { shorten } from "../domain/text.js";
import type { DelayedRetry, HarnessAdapter, Turn } from "../harness/port.js";
import { withCancellation } from "../os/cancellation.js";
import { markNotesSeen } from "../store/background.js";
import {
  findCall,
  findLastCallWithCommand,
  findLastCompletedCall,
  listOpenCalls,
  listUndeliveredCalls,
  markDelivered,
} from "../store/calls.js";
import { openCheckpointRows } from "../store/checkpoints.js";
import { listEarlierExchanges } from "../store/executions.js";
import { addNote, listUndeliveredNotes } from "../store/notes.js";
import type { Reader } from "../store/store.js";
import { noteFact } from "../telemetry/observer.js";
import { computeCallId } from "../tools/pipeline/journal.js";
import { listBackground } from "../tools/shell/background.js";
import { SUBMIT_RESULT } from "../tools/tool.js";
import { noteEnded } from "./background.js";
import { MustEnd, RetryableEngineError, type TurnContext } from "./context.js";
import { endExecution } from "./end.js";
import { isStopRequested } from "./lease.js";
import { ProjectFiles } from "./project-files.js";
import { expandSkillCall } from "./skills.js";
import { loadSystemPrompt } from "./system-prompt.js";

const OUTPUT_REMINDER = `You have not handed over a valid result. Call ${SUBMIT_RESULT} now.`;
const NO_OUTPUT = "The model gave no result that fits the output schema; simplify the schema or try another model.";
const UNPRICED_NOTICE = "The engine reported no cost for a step, so limits.max_cost_usd has not counted it.";
const SENT_EARLIER = "[The user sent this during an earlier request, which ended before you had answered it.]";
const PUSH_OUTPUT_CHARS = 2000;

/** Runs the engine until it is suspended or the execution has ended. */
export async function runEngine(
  turn: TurnContext,
  adapter: HarnessAdapter,
): Promise<{ kind: "suspended"; retry?: DelayedRetry } | { kind: "ended" }> {
  const { store, input, mask } = turn;
  const { sessionId, executionId } = turn.lease;
  const engineTurn = await createEngineTurn(turn, adapter);
  const seenNotes = new Set<string>();
  // A message that arrives with the model's last words still gets an answer. Each restarts the engine only once.
  const hasNewNotes = async (reader: Reader): Promise<boolean> => {
    const before = seenNotes.size;
    for (const { id } of await listUndeliveredNotes(reader, sessionId, executionId)) seenNotes.add(id);
    return seenNotes.size > before;
  };

  for (let reminders = 0; ; ) {
    const outcome = await adapter.runTurn(engineTurn);
    if (outcome.kind === "failed") {
      const error = mask.json(outcome.error);
      if (outcome.retryable) turn.stop(new RetryableEngineError(error.code, error.message));
      else turn.stop(new MustEnd({ phase: "FAILED", error }));
    }
    await turn.pipeline.idle();
    turn.signal.throwIfAborted();
    // An engine may talk on past a held call. The call still has to be decided.
    const stillOpen = (await listOpenCalls(store, executionId)).some((call) => !call.inEngine);
    if (outcome.kind === "suspended" && outcome.retry)
      return { kind: "suspended", retry: { ...outcome.retry, error: mask.json(outcome.retry.error) } };
    if (outcome.kind !== "completed" || stillOpen) return { kind: "suspended" };
    if (await hasNewNotes(store)) continue;

    let ending: Ending = { phase: "COMPLETED", result: mask.text(outcome.text) };
    if (input.outputSchema) {
      const submitted = await findLastCompletedCall(store, executionId, SUBMIT_RESULT);
      const output = submitted && argsToRun(submitted).result;
      if (output === undefined) {
        if (reminders++ === LIMITS.executions.outputReminders) throw new HoldfastError("invalid_output", NO_OUTPUT);
        await turn.write((locked) => addNote(locked, { sessionId, executionId, text: OUTPUT_REMINDER }));
        continue;
      }
      ending = { phase: "COMPLETED", result: JSON.stringify(output), output };
    }
    if (input.pushCommand) {
      const message = describePushFailure(await findLastCallWithCommand(store, executionId, input.pushCommand));
      if (message) ending = { phase: "FAILED", error: mask.json<Failure>({ code: "push_failed", message }) };
    }
    if (await endExecution(turn, ending, hasNewNotes)) return { kind: "ended" };
  }
}

/** Whether a push happened is the journal's to say, whatever the model answers. */
function describePushFailure(call: CallRecord | undefined): string | undefined {
  if (!call) return "The agent did not run the push command as it was given; push again.";
  if (call.state === "completed" && call.outcome?.exitCode === 0) return undefined;
  if (call.state === "abandoned") return "Nobody saw the push end; look at the remote before you push again.";

  const reason = shorten(call.outcome?.text ?? call.comment ?? "", PUSH_OUTPUT_CHARS).trim();
  const hasRun = call.state === "completed" || call.state === "failed";
  const summary = hasRun ? "The push failed" : `The push did not run, because its call was ${CALL_STATUS[call.state]}`;
  return reason ? `${summary}:\n${reason}` : `${summary}.`;
}

async function createEngineTurn(turn: TurnContext, { capabilities }: HarnessAdapter): Promise<Turn> {
  const { store, config, session, execution, signal, write, input, mask, ledger } = turn;
  const { agent, workspaceDir, environment } = turn.scope;
  const engineDir = engineDirectory(config.home, session.id);
  const filesDir = filesDirectory(config.home, session.id);
  await Promise.all([engineDir, filesDir].map((dir) => mkdir(dir, { recursive: true, mode: 0o700 })));
  const project = await ProjectFiles.open(workspaceDir, config.home, findWorktree(session.workspace)?.subdirectory);
  const expand = async (message: string) => mask.text(await expandSkillCall(project, message, agent.skills));
  let { engineState, engineThreadId } = session;
  // Counting goes on from the store's total, so that limits hold across sub-agents, approvals and crashes.
  let { usage } = execution;
  let earlierAttempts = execution.wait?.reason === "model" ? execution.wait.attempts : undefined;

  // A failure on our side stops the whole turn, so no engine can swallow it or pass it to the model as a result.
  const guarded =
    <Args extends unknown[], Result>(method: (...args: Args) => Promise<Result>) =>
    (...args: Args): Promise<Result> =>
      // An engine may call from a server that an earlier turn started, and so with that turn's cancel.
      withCancellation(signal, () => method(...args)).catch((error: unknown) => {
        turn.stop(error);
        throw error;
      });

  return {
    executionId: execution.id,
    sessionId: session.id,
    turnSeq: execution.turnSeq,
    lease: turn.lease.number,
    agent,
    message: await expand(input.message),
    attachments: await writeAttachments(filesDir, input),
    instructions: await loadSystemPrompt(turn),
    workspaceDir,
    engineDir,
    filesDir,
    providers: turn.providers,
    environment,
    signal,
    log: turn.log,
    checkpointRows: openCheckpointRows(store, write, session.id),
    get threadId() {
      return capabilities.threadId === "session" ? toThreadId(session.id) : engineThreadId;
    },
    get tools() {
      return turn.tools().map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
    },
    get earlierAttempts() {
      return earlierAttempts;
    },
    get state() {
      return engineState;
    },

    saveState: guarded(async (state, threadId = engineThreadId) => {
      await write((locked) => locked.updateSession({ engineState: state, engineThreadId: threadId }));
      engineState = state;
      engineThreadId = threadId;
    }),
    shareEngineDir: guarded(async () => {
      if (store.shared) await ledger.snapshot();
    }),
    history: guarded(() => listEarlierExchanges(store, execution)),
    call: guarded(turn.pipeline.call),
    recall: guarded(async (request) => toSettledResult(await findCall(store, computeCallId(session.id, request)))),
    undelivered: guarded(async () =>
      (await listUndeliveredCalls(store, session.id)).map((call) => ({
        request: { key: call.requestKey, tool: call.tool, args: call.args },
        result: toSettledResult(call),
      })),
    ),
    markDelivered: guarded(async (ids) => {
      if (ids.length > 0) await write((locked) => markDelivered(locked, ids));
    }),
    notes: guarded(async () => {
      const notes = await readNotes(turn);
      return Promise.all(
        notes.map(async ({ id, text, steering, executionId }) => {
          const said = steering ? await expand(text) : text;
          const isEarlier = executionId !== null && executionId !== execution.id;
          return { id, text: isEarlier ? `${SENT_EARLIER}\n${said}` : said };
        }),
      );
    }),
    beginStep: guarded(async () => {
      if (turn.isDraining?.() && (await canLeaveHost(turn))) return "suspended";
      await ledger.saveProgress();
      if (await isStopRequested(turn)) return "suspended";
      const error = findReachedLimit(usage, agent.limits);
      if (error) {
        turn.stop(new MustEnd({ phase: "TERMINATED", error }));
        return "suspended";
      }
      usage = { ...usage, steps: usage.steps + 1 };
      turn.defer((locked) => locked.update({ usage }));
      return "go";
    }),
    recordUsage: guarded(async (more) => {
      noteFact({ kind: "usage", usage: more });
      earlierAttempts = undefined;
      const total = addUsage(usage, more);
      usage = total;
      turn.defer((locked) => {
        locked.update({ usage });
        locked.emit({ type: "usage.updated", usage: total });
      });
      if (agent.limits?.max_cost_usd === undefined) return;
      if (more.costUsd === undefined && total.unpriced_steps === 1)
        turn.emit({ type: "notice", text: UNPRICED_NOTICE });
      // A cost that is held to a limit is stored before its reply can be.
      await turn.flush();
    }),
    emit(event) {
      if (!signal.aborted) turn.emit(mask.json(event));
    },
  };
}

/** The notes for the model's next step, with news of the background commands that have ended since its last. */
async function readNotes(turn: TurnContext) {
  await noteEnded(turn);
  const notes = await listUndeliveredNotes(turn.store, turn.session.id, turn.execution.id);
  const last = notes.at(-1);
  if (last) turn.defer((locked) => markNotesSeen(locked, last.position));
  else if (turn.scope.background) turn.scope.background.justEnded = false;
  return notes;
}

const canLeaveHost = async ({ session, scope }: TurnContext): Promise<boolean> =>
  session.workspace.kind === "managed" && (await listBackground(scope)).length === 0;

const toSettledResult = (call?: CallRecord) => (call && isSettled(call.state) ? toCallResult(call) : undefined);

/** Puts the execution's attachments where the agent can read them, outside the workspace. */
async function writeAttachments(filesDir: string, { executionId, attachments }: ExecutionInput) {
  if (attachments.length === 0) return [];
  const folder = posix.join("attachments", executionId);
  await mkdir(join(filesDir, folder), { recursive: true, mode: 0o700 });
  return Promise.all(
    attachments.map(async ({ name, media_type, base64 }) => {
      const hostPath = join(filesDir, folder, name);
      // A command may have put a FIFO or a link in its place.
      await rm(hostPath, { force: true, recursive: true });
      await writeFile(hostPath, base64, "base64");
      return { name, mediaType: media_type, hostPath, toolPath: posix.join(FILES_MOUNT, folder, name) };
    }),
  );
}

function findReachedLimit(usage: Usage, limits: AgentDefinition["limits"] = {}): Failure | undefined {
  const { max_steps = LIMITS.executions.defaultSteps, max_cost_usd } = limits;
  const advice = "raise that limit and continue the session to go on.";
  if (usage.steps >= max_steps) {
    const message = `The execution took its ${max_steps} steps (limits.max_steps); ${advice}`;
    return { code: "step_limit", message };
  }
  if (max_cost_usd === undefined) return undefined;
  if (usage.cost_usd >= max_cost_usd) {
    const message = `The execution cost $${usage.cost_usd.toFixed(4)} of its $${max_cost_usd} (limits.max_cost_usd); ${advice}`;
    return { code: "cost_limit", message };
  }
  if (usage.cost_usd === 0 && usage.unpriced_steps >= LIMITS.models.unpricedSteps) {
    const message = `The engine reported no cost for ${usage.unpriced_steps} steps, so limits.max_cost_usd cannot be kept; remove that limit and continue the session to go on.`;
    return { code: "cost_limit", message };
  }
  return undefined;
}

const addUsage = (usage: Usage, more: ModelUsage): Usage => ({
  steps: usage.steps,
  input_tokens: usage.input_tokens + more.inputTokens,
  output_tokens: usage.output_tokens + more.outputTokens,
  cache_read_tokens: usage.cache_read_tokens + more.cacheReadTokens,
  cache_write_tokens: usage.cache_write_tokens + more.cacheWriteTokens,
  cost_usd: Number((usage.cost_usd + (more.costUsd ?? 0)).toFixed(9)),
  unpriced_steps: usage.unpriced_steps + (more.costUsd === undefined ? 1 : 0),
  context: more.context
    ? {
        model: more.context.model,
        tokens: more.inputTokens + more.outputTokens,
        window_tokens: more.context.windowTokens,
      }
    : usage.context,
});
