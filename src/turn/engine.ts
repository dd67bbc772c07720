import { mkdir, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { engineDirectory, FILES_MOUNT, filesDirectory } from "../config/home.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import { CALL_STATUS, isSettled } from "../domain/call.js";
import { toCallResult } from "../domain/call-result.js";
import { type Failure, HoldfastError } from "../domain/errors.js";
import type { Ending } from "../domain/execution.js";
import type { Json } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import type { Mask } from "../domain/mask.js";
import { argsToRun, type CallRecord, type ExecutionInput } from "../domain/records.js";
import type { ModelUsage, Usage } from "../domain/schemas.js";
import { toThreadId } from "../domain/temporal-names.js";
import { shorten } from "../domain/text.js";
import type { HarnessAdapter, HarnessCapabilities, Turn, TurnAttachment } from "../harness/port.js";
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
import type { Pipeline } from "../tools/pipeline/pipeline.js";
import { SUBMIT_RESULT } from "../tools/tool.js";
import { type LeasedTurn, MustEnd } from "./context.js";
import { endExecution } from "./end.js";
import { buildInstructions } from "./instructions.js";
import { standingOf } from "./lease.js";
import type { Setting, Toolbox } from "./load-context.js";
import type { TurnLedger } from "./workspace.js";

const OUTPUT_REMINDER = `You have not handed over a valid result. Call ${SUBMIT_RESULT} now.`;

/** A failure of the engine that another turn may get past. */
export class PassingFailure extends HoldfastError {}

/** Runs the engine until it is suspended or the execution has completed. */
export async function runEngine(
  attempt: LeasedTurn,
  adapter: HarnessAdapter,
  turn: Turn,
  parts: EngineParts,
): Promise<"suspended" | "ended"> {
  const { store, session, execution, signal, write } = attempt;
  const { mask, pipeline, setting } = parts;
  const offeredNotes = new Set<string>();
  // A message that arrives with the model's last words still gets an answer. Each is offered to the engine once.
  const hasNewNotes = async (reader: Reader): Promise<boolean> => {
    const before = offeredNotes.size;
    for (const { id } of await listUndeliveredNotes(reader, session.id, execution.id)) offeredNotes.add(id);
    return offeredNotes.size > before;
  };

  for (let reminders = 0; ; ) {
    const outcome = await adapter.runTurn(turn);
    if (outcome.kind === "failed") {
      const error = mask.json(outcome.error);
      attempt.stop(
        outcome.retryable ? new PassingFailure(error.code, error.message) : new MustEnd({ phase: "FAILED", error }),
      );
    }
    await pipeline.idle();
    signal.throwIfAborted();
    // An engine may talk on past a held call. The call still has to be decided.
    const stillOpen = (await listOpenCalls(store, execution.id)).some((call) => !call.inEngine);
    if (outcome.kind !== "completed" || stillOpen) return "suspended";
    if (await hasNewNotes(store)) continue;

    let ending: Ending = { phase: "COMPLETED", result: mask.text(outcome.text) };
    if (setting.input.outputSchema) {
      const output = await submittedOutput(store, execution.id);
      if (output === undefined) {
        if (reminders++ === LIMITS.executions.outputReminders) {
          throw new HoldfastError(
            "invalid_output",
            "The model gave no result that fits the output schema; simplify the schema or try another model.",
          );
        }
        await write((locked) =>
          addNote(locked, { sessionId: session.id, executionId: execution.id, text: OUTPUT_REMINDER }),
        );
        continue;
      }
      ending = { phase: "COMPLETED", result: JSON.stringify(output), output };
    }
    const { pushCommand } = setting.input;
    const error = pushCommand && (await findPushFailure(store, execution.id, pushCommand));
    if (error) ending = { phase: "FAILED", error: mask.json(error) };
    if (await endExecution(attempt, ending, hasNewNotes)) return "ended";
  }
}

async function submittedOutput(reader: Reader, executionId: string): Promise<Json | undefined> {
  const call = await findLastCompletedCall(reader, executionId, SUBMIT_RESULT);
  return call && argsToRun(call).result;
}

// The `Turn` that an adapter is handed.

export interface EngineParts {
  setting: Setting;
  toolbox: Toolbox;
  pipeline: Pipeline;
  ledger: TurnLedger;
  mask: Mask;
  capabilities: HarnessCapabilities;
}

const settledResultOf = (call: CallRecord | undefined) =>
  call && isSettled(call.state) ? toCallResult(call) : undefined;

export async function createEngineTurn(attempt: LeasedTurn, parts: EngineParts): Promise<Turn> {
  const { store, config, session, execution, signal, write } = attempt;
  const { setting, pipeline, mask } = parts;
  const { agent, workspaceDir } = setting.scope;
  const engineDir = engineDirectory(config.home, session.id);
  const filesDir = filesDirectory(config.home, session.id);
  await Promise.all([engineDir, filesDir].map((dir) => mkdir(dir, { recursive: true, mode: 0o700 })));
  const instructions = await buildInstructions({
    agent,
    workspaceDir,
    wantsOutput: setting.input.outputSchema !== null,
  });
  const meter = createMeter(attempt, agent.limits);
  let { engineState, engineThreadId } = session;

  // A failure on our side stops the whole turn, so no engine can swallow it or pass it to the model as a result.
  const guarded =
    <Args extends unknown[], Result>(method: (...args: Args) => Promise<Result>) =>
    (...args: Args): Promise<Result> =>
      method(...args).catch((error: unknown) => {
        attempt.stop(error);
        throw error;
      });

  return {
    executionId: execution.id,
    sessionId: session.id,
    turnSeq: execution.turnSeq,
    lease: attempt.lease.number,
    agent,
    message: mask.text(setting.input.message),
    attachments: await placeAttachments(filesDir, setting.input),
    instructions: mask.text(instructions),
    workspaceDir,
    engineDir,
    filesDir,
    providers: setting.providers,
    environment: setting.environment,
    signal,
    log: attempt.log,
    checkpointRows: openCheckpointRows(store, write, session.id),
    get threadId() {
      return parts.capabilities.threadId === "session" ? toThreadId(session.id) : engineThreadId;
    },
    get tools() {
      return parts.toolbox.tools().map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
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
      if (store.shared) await parts.ledger.snapshot(signal);
    }),
    history: guarded(() => listEarlierExchanges(store, execution)),
    call: guarded(pipeline.call),
    recall: guarded(async (request) => settledResultOf(await findCall(store, computeCallId(session.id, request)))),
    undelivered: guarded(async () =>
      (await listUndeliveredCalls(store, session.id)).map((call) => ({
        request: { key: call.requestKey, tool: call.tool, args: call.args },
        result: settledResultOf(call),
      })),
    ),
    markDelivered: guarded(async (ids) => {
      if (ids.length === 0) return;
      await write((locked) => markDelivered(locked, ids));
    }),
    notes: guarded(async () =>
      (await listUndeliveredNotes(store, session.id, execution.id)).map(({ id, text }) => ({ id, text })),
    ),
    beginStep: guarded(async () => {
      if (attempt.isDraining?.() && session.workspace.kind === "managed") return "suspended";
      await parts.ledger.saveProgress();
      return meter.beginStep();
    }),
    recordUsage: guarded(meter.recordUsage),
    emit(event) {
      if (!signal.aborted) attempt.emit(mask.json(event));
    },
  };
}

type Limits = NonNullable<AgentDefinition["limits"]>;

function limitReached(
  usage: Usage,
  { max_steps = LIMITS.executions.defaultSteps, max_cost_usd }: Limits,
): Failure | undefined {
  const advice = "raise that limit and continue the session to go on.";
  if (usage.steps >= max_steps) {
    return { code: "step_limit", message: `The execution took its ${max_steps} steps (limits.max_steps); ${advice}` };
  }
  if (max_cost_usd !== undefined && usage.cost_usd >= max_cost_usd) {
    const message = `The execution cost $${usage.cost_usd.toFixed(4)} of its $${max_cost_usd} (limits.max_cost_usd); ${advice}`;
    return { code: "cost_limit", message };
  }
  if (max_cost_usd !== undefined && usage.cost_usd === 0 && usage.unpriced_steps >= LIMITS.models.unpricedSteps) {
    const message = `The engine reported no cost for ${usage.unpriced_steps} steps, so limits.max_cost_usd cannot be kept; remove that limit and continue the session to go on.`;
    return { code: "cost_limit", message };
  }
  return undefined;
}

function added(usage: Usage, more: ModelUsage): Usage {
  return {
    steps: usage.steps,
    input_tokens: usage.input_tokens + more.inputTokens,
    output_tokens: usage.output_tokens + more.outputTokens,
    cache_read_tokens: usage.cache_read_tokens + more.cacheReadTokens,
    cache_write_tokens: usage.cache_write_tokens + more.cacheWriteTokens,
    cost_usd: Number((usage.cost_usd + (more.costUsd ?? 0)).toFixed(9)),
    unpriced_steps: usage.unpriced_steps + (more.costUsd === undefined ? 1 : 0),
  };
}

const UNPRICED_NOTICE = "The engine reported no cost for a step, so limits.max_cost_usd has not counted it.";

/** Goes on from the store's count, so that limits hold across sub-agents, approvals and crashes. */
export function createMeter(attempt: LeasedTurn, limits: Limits = {}): Pick<Turn, "beginStep" | "recordUsage"> {
  const { write, defer, emit, stop } = attempt;
  // Nobody else counts while the attempt has the lease.
  let { usage } = attempt.execution;
  return {
    async beginStep() {
      if ((await standingOf(attempt)).requested) return "suspended";
      const error = limitReached(usage, limits);
      if (error) {
        stop(new MustEnd({ phase: "TERMINATED", error }));
        return "suspended";
      }
      usage = { ...usage, steps: usage.steps + 1 };
      defer((locked) => locked.update({ usage }));
      return "go";
    },

    async recordUsage(more) {
      noteFact({ kind: "usage", usage: more });
      const total = added(usage, more);
      usage = total;
      defer((locked) => {
        locked.update({ usage });
        locked.emit({ type: "usage.updated", usage: total });
      });
      if (limits.max_cost_usd === undefined) return;
      if (more.costUsd === undefined && total.unpriced_steps === 1) emit({ type: "notice", text: UNPRICED_NOTICE });
      // A cost that is held to a limit is stored before its reply can be.
      await write(() => {}, { synced: false });
    },
  };
}

/** Puts the execution's attachments where the agent can read them, outside the workspace. */
export async function placeAttachments(
  filesDir: string,
  { executionId, attachments }: ExecutionInput,
): Promise<TurnAttachment[]> {
  if (attachments.length === 0) return [];
  const folder = posix.join("attachments", executionId);
  await mkdir(join(filesDir, folder), { recursive: true, mode: 0o700 });
  return Promise.all(
    attachments.map(async ({ name, media_type, base64 }) => {
      const hostPath = join(filesDir, folder, name);
      await writeFile(hostPath, base64, "base64");
      return { name, mediaType: media_type, hostPath, toolPath: posix.join(FILES_MOUNT, folder, name) };
    }),
  );
}

const MAX_REASON_CHARS = 2000;

/** Whether a push happened is the journal's to say, whatever the model answers. */
export async function findPushFailure(
  reader: Reader,
  executionId: string,
  command: string,
): Promise<Failure | undefined> {
  const call = await findLastCallWithCommand(reader, executionId, command);
  const failure = (message: string): Failure => ({ code: "push_failed", message });
  if (!call) return failure("The agent did not run the push command as it was given; push again.");
  if (call.state === "completed" && call.outcome?.exitCode === 0) return undefined;
  if (call.state === "abandoned") return failure("Nobody saw the push end; look at the remote before you push again.");

  const reason = shorten(call.outcome?.text ?? call.comment ?? "", MAX_REASON_CHARS).trim();
  const hasRun = call.state === "completed" || call.state === "failed";
  const summary = hasRun ? "The push failed" : `The push did not run, because its call was ${CALL_STATUS[call.state]}`;
  return failure(reason ? `${summary}:\n${reason}` : `${summary}.`);
}
