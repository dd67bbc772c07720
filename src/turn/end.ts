import type { Ending } from "../domain/records.js";
import { openCalls } from "../store/calls.js";
import { loadSession } from "../store/executions.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { recordEnding } from "../store/phases.js";
import { closeSpan, hasOpenSpan } from "../store/spans.js";
import { openLedger } from "../workspace/ledger.js";
import type { Attempt } from "./attempt.js";

/**
 * The one way in which an execution that has started ends. Its processes go first, so whoever sees the final phase
 * can rely on that. `unless` is asked in the last transaction, and may keep the execution open.
 */
export async function end(
  attempt: Attempt,
  ending: Ending,
  unless?: (locked: LockedExecution) => Promise<boolean>,
): Promise<boolean> {
  const { store, shell, session, execution, write, log } = attempt;
  // An attempt that has been overtaken must not kill its successor's commands.
  await write(() => {}, { synced: false });
  for (const call of await openCalls(store.db, execution.id)) {
    // A frozen worker may be about to start it.
    if (call.state === "running" && !call.inEngine) await shell.revoke(session.id, call.id, call.runNumber);
  }
  await shell.stopExecution(session.id, execution.id);
  const snapshot = await lastSnapshot(attempt);

  const ended = await write(async (locked) => {
    if (await unless?.(locked)) return false;
    await closeSpan(locked, snapshot);
    await recordEnding(locked, ending);
    return true;
  });
  if (ended) log.info({ phase: ending.phase, ...("error" in ending && { error: ending.error }) }, "execution.ended");
  return ended;
}

async function lastSnapshot({ store, config, session, execution, log }: Attempt): Promise<string | null> {
  const { workspaceDir } = await loadSession(store.db, session.id);
  if (workspaceDir === null || !(await hasOpenSpan(store.db, execution.id))) return null;
  try {
    return await openLedger({ home: config.home, workspaceDir, sessionId: session.id }).snapshot();
  } catch (error) {
    // The workspace may be the very reason for ending.
    log.warn({ err: error }, "snapshot.failed");
    return null;
  }
}
