// One turn, from top to bottom: hold the workspace, finish the cleared calls, run the engine, seal.

import { LIMITS } from "../domain/limits.js";
import { createMask } from "../domain/mask.js";
import type { HarnessAdapter } from "../harness/port.js";
import { openJournal } from "../tools/pipeline/journal.js";
import { createPipeline } from "../tools/pipeline/pipeline.js";
import { type Attempt, MustEnd } from "./attempt.js";
import { bindOpenCalls } from "./binding.js";
import { finishClearedCalls } from "./cleared-calls.js";
import { createEngineTurn } from "./engine-turn.js";
import { holdWorkspace } from "./hold-workspace.js";
import { rest } from "./rest.js";
import { runEngine } from "./run-engine.js";
import { openTurnLedger } from "./saving.js";
import { loadGiven, loadSetting } from "./setting.js";
import { openToolbox } from "./toolbox.js";

const LOOP = new MustEnd({
  phase: "TERMINATED",
  error: {
    code: "loop_detected",
    message: `The model made the same calls with the same results ${LIMITS.executions.repeatsBeforeStop} times despite a warning; continue the session with a hint.`,
  },
});

export async function work(attempt: Attempt, adapter: HarnessAdapter): Promise<void> {
  const { store, shell, hostId, signal, write, emit } = attempt;
  const given = await loadGiven(attempt);
  const workspaceDir = await holdWorkspace(attempt, given.environment);
  if (workspaceDir === undefined) return rest(attempt, undefined);

  const setting = await loadSetting(attempt, given, workspaceDir);
  const { policy, consent, scope } = setting;
  const { sessionId } = scope;
  const mask = createMask(scope.masked);
  const ledger = openTurnLedger(attempt, workspaceDir);
  const journal = await openJournal(attempt);
  const toolbox = await openToolbox(scope, {
    shell,
    keptServers: attempt.keptServers,
    policy,
    outputSchema: given.input.outputSchema,
    signal,
    store,
    write,
  });
  const pipeline = createPipeline({
    journal,
    tools: toolbox.tools,
    blobs: store.blobs,
    onLoop: () => attempt.stop(LOOP),
    ...{ policy, consent, mask, sessionId, hostId, signal },
  });
  try {
    for (const warning of toolbox.warnings) emit({ type: "notice", text: mask.text(warning) });
    if (await finishClearedCalls(attempt, { pipeline, ledger, policy, scope, order: journal.order })) {
      const parts = { setting, toolbox, pipeline, ledger, mask, capabilities: adapter.capabilities };
      if ((await runEngine(attempt, adapter, await createEngineTurn(attempt, parts), parts)) === "ended") return;
    }
  } catch (error) {
    attempt.stop(error);
    await pipeline.idle();
    throw error;
  } finally {
    // Before the seal, since a server may write as it goes.
    await toolbox.close();
  }
  const snapshot = await ledger.snapshot(signal);
  await rest(attempt, {
    snapshot,
    workspaceDir,
    ttlSeconds: policy.approvalTtlSeconds,
    findExhibits: toolbox.findExhibits,
    bindings: await bindOpenCalls(attempt, { scope, order: journal.order }),
  });
}
