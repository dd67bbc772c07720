import { setTimeout as sleep } from "node:timers/promises";
import { managedWorkspacePath } from "../config/home.js";
import { HoldfastError } from "../domain/errors.js";
import { lockWorkspace } from "../store/workspaces.js";
import { createManagedWorkspace, requireWorkspace } from "../workspace/prepare.js";
import type { Attempt } from "./attempt.js";
import { restoreSaved } from "./saving.js";

const LOCK_POLL_MS = 200;

/** Makes the workspace if the session has none yet, and locks it. Undefined if a pause came while it waited. */
export async function holdWorkspace(
  attempt: Attempt,
  environment: Record<string, string>,
): Promise<string | undefined> {
  const { config, hostId, signal, write } = attempt;
  const dir = await requireWorkspace(attempt.session.workspaceDir ?? (await makeWorkspace(attempt, environment)));
  const deadline = performance.now() + config.workspaceLockTimeoutMs;

  for (let announced: string | undefined; ; await sleep(LOCK_POLL_MS, undefined, { signal })) {
    const { holder, paused } = await write(
      async (locked) => {
        if (locked.session.workspaceDir === null) locked.updateSession({ workspaceDir: dir, hostId });
        const holder = await lockWorkspace(locked, hostId, dir);
        if (holder && holder !== announced)
          locked.emit({ type: "notice", text: `Waiting for ${holder}, which is working in the same directory.` });
        return { holder, paused: locked.execution.requested === "pause" };
      },
      { synced: false },
    );
    if (!holder) return dir;
    if (paused) return undefined;
    if (performance.now() > deadline) {
      const message = `${holder} kept ${dir} busy for ${Math.round(config.workspaceLockTimeoutMs / 1000)} s; wait for it or cancel it, then try again.`;
      throw new HoldfastError("workspace_locked", message);
    }
    announced = holder;
  }
}

async function makeWorkspace(attempt: Attempt, environment: Record<string, string>): Promise<string> {
  const { config, session, signal } = attempt;
  if (session.workspace.kind === "directory") return session.workspace.path;
  const dir = managedWorkspacePath(config.workspaceRootDir, session.id);
  if (await restoreSaved(attempt, dir)) return dir;
  await createManagedWorkspace({ dir, repo: session.workspace.repo, ref: session.workspace.ref, environment, signal });
  return dir;
}
