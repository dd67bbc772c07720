// The one way in which extension code runs.
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { NO_RIGHTS, resolveRights as rightsOf } from "../api/extension-manifest.js";
import { LIMITS } from "../domain/limits.js";
import { shorten } from "../domain/text.js";
import { addMs } from "../domain/time.js";
import { findLastShown } from "../store/approvals.js";
import { findReservation, insertExtensionRun, removeExtensionRun } from "../store/extension-use.js";
import type { ClearedCall, Finished } from "../tools/tool.js";
import { fault } from "./fault.js";
import type { Configured } from "./holdings.js";
import { ENTRY_FILE } from "./package.js";
import { runChild, WATCHER_GRACE_SECONDS } from "./process/child.js";
import { invocationOf, unpack } from "./process/launch.js";
import type { Task } from "./process/protocol.js";
import { workspaceAccess } from "./process/workspace-access.js";
import { whenStopped } from "./records/runs.js";
import { conditionsOf, termsFor, type Workshop } from "./workshop.js";

/** Covers unpacking, which comes before the process's own clock starts. */
const STARTING_SECONDS = 10;

export interface Run {
  call: ClearedCall<unknown>;
  extension: Configured;
  task: Task;
  signal: AbortSignal;
}

export async function runCode(workshop: Workshop, run: Run): Promise<Finished> {
  const { store, scope, policy, write } = workshop;
  const { call, extension, task, signal } = run;
  const { content, config } = extension;
  const runId = `${call.id}-${call.runNumber}`;
  const directory = join(workshop.runsDir, runId);
  const conditions = conditionsOf(workshop, content.manifest);
  const rights = task.kind === "health" ? NO_RIGHTS : rightsOf(content.manifest);
  await checkAsShown(workshop, run);
  await register(workshop, run, runId);

  const stop = new AbortController();
  const letGo = (): void => stop.abort("The worker let go of the call.");
  signal.addEventListener("abort", letGo);
  // A run that can no longer be watched could not be stopped either.
  const watching = whenStopped(store, runId, stop.signal).then(() => stop.abort("The extension was stopped."), letGo);
  try {
    const unpacked = await unpack(content, directory);
    const invocation = await invocationOf(scope, unpacked, { ...conditions, network: rights.network });
    const checkLease = () => write(() => {}, { synced: false });
    await checkLease();
    signal.throwIfAborted();
    const { failed, text, printed } = await runChild({
      invocation,
      job: { ...task, ...unpacked, config, entry: Object.hasOwn(content.files, ENTRY_FILE) ? ENTRY_FILE : null },
      limits: conditions.limits,
      stop: stop.signal,
      serve: workspaceAccess({ scope, policy, right: rights.workspace, checkLease }),
    });
    if (failed) signal.throwIfAborted();
    const log = printed.trim() && `[It printed:]\n${shorten(printed.trimEnd(), LIMITS.extensions.shownPrintedChars)}`;
    return { kind: "finished", failed, text: [text, log].filter(Boolean).join("\n") };
  } finally {
    signal.removeEventListener("abort", letGo);
    stop.abort();
    await watching;
    await rm(directory, { recursive: true, force: true }).catch(() => {});
    await store.write((tx) => removeExtensionRun(tx, runId), { synced: false });
  }
}

/** Between an offer and its run, the arguments can be edited, another revision activated, or the host changed. */
async function checkAsShown(workshop: Workshop, { call, extension, task }: Run): Promise<void> {
  const shown = await findLastShown(workshop.store, workshop.scope.executionId, call.id);
  // Policy alone can clear a call to an active revision.
  if (!shown && task.kind === "call") return;
  if (shown?.exhibits?.[0]?.text === termsFor(workshop, extension).text) return;
  throw fault(
    "Nothing ran: the revision, configuration or sandbox is no longer the one that the approver was shown. Make the call again.",
  );
}

/** In one transaction with the check, so that a stop either bars this run or sees it. */
function register(workshop: Workshop, { extension, task }: Run, id: string): Promise<void> {
  const { executionId } = workshop.scope;
  const { ownerId, extensionId, revision, content } = extension;
  const seconds =
    conditionsOf(workshop, content.manifest).limits.wall_seconds + WATCHER_GRACE_SECONDS + STARTING_SECONDS;
  return workshop.change(async (locked) => {
    const reservation = await findReservation(locked, { executionId, ownerId, revision });
    if (task.kind === "call" && reservation?.stoppedAt !== null) {
      throw fault(`The extension ${extensionId} has been stopped, so nothing ran; carry on without it.`);
    }
    await insertExtensionRun(locked, extension, { id, executionId, deadlineAt: addMs(locked.now, seconds * 1000) });
  });
}
