// The two places in which a fork's files and conversation can be made.
import { cp, mkdir, realpath, rm } from "node:fs/promises";
import type { Fork } from "../../api/review.js";
import { engineDirectory, filesDirectory, managedWorkspacePath, sessionDirectory } from "../../config/home.js";
import { resolveConfig } from "../../config/runner-config.js";
import type { JsonObject } from "../../domain/json.js";
import type { SessionRecord } from "../../domain/records.js";
import { toThreadId } from "../../domain/temporal-names.js";
import { findForker } from "../../harness/stored-state.js";
import { ignoreMissing } from "../../os/files.js";
import { copyCheckpoints } from "../../store/checkpoints.js";
import type { Transaction } from "../../store/store.js";
import { findSavedWorkspace, recordSavedWorkspace } from "../../store/workspaces.js";
import { copyHistory, listUnstoredPaths, restoreWorkspace } from "../../workspace/prepare.js";
import { formatRawPath } from "../../workspace/raw-path.js";
import { copyState } from "../../workspace/sharing.js";
import type { Control } from "../control.js";
import type { Subject } from "./history.js";

export interface Branch {
  subject: Subject;
  /** The new session's. */
  id: string;
  snapshot: string;
  /** The executions that the fork keeps. */
  executionIds: string[];
  /** Records the session. `copyConversation` gives its engine state, or null where that cannot be copied. */
  commit(
    place: Pick<SessionRecord, "hostId" | "workspaceDir">,
    copyConversation: (tx: Transaction) => Promise<JsonObject | null>,
  ): Promise<void>;
}

type Made = Pick<Fork, "workspace_dir" | "left_out">;

export async function branchInHome(control: Control, branch: Branch): Promise<Made> {
  const { home, workspaceRootDir = resolveConfig({ home }).workspaceRootDir } = control;
  const { subject, id, snapshot, executionIds, commit } = branch;
  const { session: source } = subject;
  const dir = managedWorkspacePath(workspaceRootDir, id);
  const locate = (sessionId: string) => ({
    engineDir: engineDirectory(home, sessionId),
    threadId: toThreadId(sessionId),
  });
  try {
    const addHistory = (partial: string) => copyHistory(subject.workspaceDir, partial);
    const leftOut = await restoreWorkspace(subject.objects, { dir, snapshot, addHistory });
    await mkdir(engineDirectory(home, id), { recursive: true, mode: 0o700 });
    await cp(filesDirectory(home, source.id), filesDirectory(home, id), { recursive: true }).catch(ignoreMissing);
    const fork = { state: source.engineState, from: locate(source.id), to: locate(id), executionIds };
    const engineState = (await findForker(source.harness))?.forkFiles(fork) ?? null;
    const workspaceDir = await realpath(dir);
    await commit({ hostId: source.hostId, workspaceDir }, async () => engineState);
    return { workspace_dir: workspaceDir, left_out: leftOut };
  } catch (error) {
    for (const made of [dir, sessionDirectory(home, id)]) await rm(made, { recursive: true, force: true });
    throw error;
  }
}

/** The fork belongs to no host until its first turn, which restores it as if it had moved there. */
export async function branchInStore({ store }: Control, branch: Branch): Promise<Made> {
  const { subject, id, snapshot, executionIds, commit } = branch;
  const { session: source, objects } = subject;
  await subject.fetch();
  const last = (await findSavedWorkspace(store, source.id))?.detail ?? { history: null, files: {} };
  const leftOut = await listUnstoredPaths(objects, snapshot);
  const detail = await copyState({ blobs: store.blobs, objects, sessionId: source.id }, { ...last, snapshot }, id);
  const forker = await findForker(source.harness);
  await commit({ hostId: null, workspaceDir: null }, async (tx) => {
    await recordSavedWorkspace(tx, { sessionId: id, savedAt: tx.now, detail });
    if (!forker) return null;
    return forker.forkRows({
      fromThreadId: toThreadId(source.id),
      copy: (place) => copyCheckpoints(tx, { from: source.id, to: id, place, executionIds }),
    });
  });
  return { workspace_dir: managedWorkspacePath("", id), left_out: leftOut.map((path) => formatRawPath(path)) };
}
