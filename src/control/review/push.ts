import type { Execution } from "../../api/executions.js";
import type { PushRequest } from "../../api/review.js";
import { HoldfastError } from "../../domain/errors.js";
import type { Actor } from "../../domain/records.js";
import { quoted } from "../../domain/text.js";
import type { Control } from "../control.js";
import { submit } from "../submit.js";
import { findSubject } from "./history.js";

/** Commits what is not committed, as Holdfast where git knows no author, and pushes without force. */
function pushCommandOf(branch: string, commitMessage: string): string {
  const author =
    "git var GIT_AUTHOR_IDENT >/dev/null 2>&1 || { git config user.name Holdfast && git config user.email holdfast@localhost; }";
  const commit = `git diff --cached --quiet || git commit --quiet -m ${quoted(commitMessage)}`;
  return `{ ${author}; } && git add --all && { ${commit}; } && git push origin ${quoted(`HEAD:refs/heads/${branch}`)}`;
}

/** Asks the session's agent to push its workspace as a branch. The command passes the gate like any other. */
export async function pushSession(
  control: Control,
  actor: Actor,
  executionId: string,
  { branch, commit_message, environment }: PushRequest,
): Promise<Execution> {
  const { execution, session } = await findSubject(control, actor, executionId);
  if (session.workspace.kind !== "managed" || session.workspace.repo === undefined) {
    const message = `Session ${session.id} did not clone its workspace, so there is nowhere to push; take its work with \`holdfast diff --patch\`.`;
    throw new HoldfastError("conflict", message);
  }
  const command = pushCommandOf(branch, commit_message ?? execution.title);
  const message = `Push the work as the branch ${branch}.\n\nRun exactly this one command, do nothing else, and say how it ended:\n\n${command}`;
  return submit(control, actor, { session_id: session.id, message, environment }, { pushCommand: command });
}
