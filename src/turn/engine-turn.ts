// The `Turn` that an adapter is handed.
import { mkdir } from "node:fs/promises";
import { engineDirectory, filesDirectory } from "../config/home.js";
import { isSettled } from "../domain/call.js";
import { toCallResult } from "../domain/call-result.js";
import type { Mask } from "../domain/mask.js";
import type { CallRecord } from "../domain/records.js";
import { toThreadId } from "../domain/temporal-names.js";
import type { HarnessCapabilities, Turn } from "../harness/port.js";
import { findCall, listUndeliveredCalls, markDelivered } from "../store/calls.js";
import { openCheckpointRows } from "../store/checkpoints.js";
import { listEarlierExchanges } from "../store/executions.js";
import { listUndeliveredNotes } from "../store/notes.js";
import { computeCallId } from "../tools/pipeline/journal.js";
import type { Pipeline } from "../tools/pipeline/pipeline.js";
import { placeAttachments } from "./attachments.js";
import type { Attempt } from "./attempt.js";
import { buildInstructions } from "./instructions.js";
import { createMeter } from "./meter.js";
import type { TurnLedger } from "./saving.js";
import type { Setting } from "./setting.js";
import type { Toolbox } from "./toolbox.js";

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

export async function createEngineTurn(attempt: Attempt, parts: EngineParts): Promise<Turn> {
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
