import type { PushRequest } from "../api/review.js";
import { HoldfastError } from "../domain/errors.js";
import { shellQuote } from "../domain/text.js";
import { loadSession } from "../store/sessions.js";
import { checkEnvironment, checkOwnSession } from "./access.js";
import { operation } from "./control.js";
import { findExecution } from "./executions.js";
import { submit } from "./submit.js";

/** Commits what is not committed, as Holdfast where git knows no author, and pushes without force. */
function formatPushCommand(branch: string, commitMessage: string): string {
  const author =
    "git var GIT_AUTHOR_IDENT >/dev/null 2>&1 || { git config user.name Holdfast && git config user.email holdfast@localhost; }";
  const commit = `git diff --cached --quiet || git commit --quiet -m ${shellQuote(commitMessage)}`;
  return `{ ${author}; } && git add --all && { ${commit}; } && git push origin ${shellQuote(`HEAD:refs/heads/${branch}`)}`;
}

/** Asks the session's agent to push its workspace as a branch. The command passes the gate like any other. */
export const pushSession = operation(
  "submitter",
  async (control, caller, executionId: string, request: PushRequest) => {
    const { branch, commit_message, environment } = request;
    const execution = await findExecution(control, caller, executionId);
    checkEnvironment(caller, environment);
    await checkOwnSession(control, caller, execution.sessionId);
    const session = await loadSession(control.store, execution.sessionId);
    if (session.workspace.kind !== "managed" || !(session.workspace.repo ?? session.workspace.worktree)) {
      const message = `Session ${session.id} did not clone its workspace, so there is nowhere to push; take its work with \`holdfast diff --patch\`.`;
      throw new HoldfastError("conflict", message);
    }
    const command = formatPushCommand(branch, commit_message ?? execution.title);
    const message = `Push the work as the branch ${branch}.\n\nRun exactly this one command, do nothing else, and say how it ended:\n\n${command}`;
    return submit(control, caller, { session_id: session.id, message, environment }, { pushCommand: command });
  },
);
