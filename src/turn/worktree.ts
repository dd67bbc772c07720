// What a turn does differently in a worktree.
import { join, relative, resolve } from "node:path";
import { errorMessage, systemErrorCode } from "../domain/errors.js";
import { pathWithin, withAncestors } from "../domain/paths.js";
import type { RuleDefinition } from "../domain/policy-definition.js";
import { type ExecutionInput, findWorktree, type Workspace, type Worktree, worktreeSource } from "../domain/records.js";
import { visibleLine } from "../domain/visible.js";
import { ProgramTimeoutError } from "../os/run-program.js";
import { listProtectedPaths } from "../policy/protected-paths.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { loadSession } from "../store/sessions.js";
import { GitError } from "../workspace/git.js";
import { publishBranch } from "../workspace/worktree.js";
import type { LeasedTurn } from "./context.js";

/** Tells the user what a new workspace holds, if it is a worktree. */
export function announceWorktree(locked: LockedExecution): void {
  const worktree = findWorktree(locked.session.workspace);
  if (!worktree) return;
  const start = `on the branch ${worktree.branch}, from commit ${worktree.commit.slice(0, 8)}`;
  locked.emit({ type: "notice", text: `Working in a worktree ${start}, without your uncommitted and ignored files.` });
}

/** For the system prompt. */
export function describeWorktree(workspace: Workspace): string[] {
  const worktree = findWorktree(workspace);
  if (!worktree) return [];
  const { top, subdirectory } = worktree;
  return [
    `It is your own checkout of ${top}, made without the user's uncommitted and ignored files. Work only here. The user takes over your changes, whether you commit them or not.`,
    ...(subdirectory ? [`The user started in ${subdirectory}/, so relative paths in their messages start there.`] : []),
  ].map(visibleLine);
}

/** A definition was written for the directory that the user started in. This gives its paths from the checkout's top. */
export function moveInput(input: ExecutionInput, worktree: Worktree): ExecutionInput {
  const { top, subdirectory } = worktree;
  function move(path: string): string {
    if (/^(?:~|\$\{)/.test(path)) return path;
    const absolute = resolve(worktreeSource(worktree), path);
    return pathWithin(top, absolute) === undefined ? absolute : relative(top, absolute) || ".";
  }
  /** A pattern without a slash matches at any depth, and needs no twin. */
  function twin(definition: RuleDefinition): RuleDefinition[] {
    const {
      rule,
      match: _match,
      not_match: _not,
      ...terms
    } = typeof definition === "string" ? { rule: definition } : definition;
    const [, kind, pattern = ""] = /^(read|write):(.+?)\/?$/is.exec(rule) ?? [];
    if (!subdirectory || !pattern.includes("/")) return [];
    return [{ ...terms, rule: `${kind}:/${join(subdirectory, pattern)}` }];
  }

  const moved = structuredClone(input.definition);
  const { sandbox, policy, mcp_servers: servers = {} } = moved;
  moved.skills &&= moved.skills.map(move);
  for (const server of Object.values(servers)) if ("command" in server) server.cwd = move(server.cwd ?? ".");
  for (const rules of [policy?.ask, policy?.deny]) rules?.push(...rules.flatMap(twin));
  // A command that was allowed where the user started stays so, though it now takes a `cd` to get there.
  for (const dir of withAncestors(subdirectory).filter((dir) => /^\w[\w./@-]*$/.test(dir)))
    policy?.allow?.push(`cd ${dir}`, `cd ./${dir}`);
  if (typeof sandbox === "object") {
    // What is hidden in the worktree is hidden in the user's checkout too, which the sandbox can read.
    sandbox.hidden &&= sandbox.hidden
      .map(move)
      .flatMap((path) => (path.startsWith("~") ? path : [path, resolve(top, path)]));
    sandbox.read_only &&= sandbox.read_only.map(move);
  }
  return { ...input, definition: moved, agentFile: input.agentFile && move(input.agentFile) };
}

/** An apply writes to the user's checkout, so what is protected there, or where they started, is protected here. */
export const listProtectedInCheckout = ({ top, subdirectory }: Worktree, home: string): string[] =>
  [...new Set(["", subdirectory])].flatMap((dir) =>
    listProtectedPaths({ workspaceDir: join(top, dir), home }).map((path) => join(dir, path)),
  );

/** At the end of an execution, gives the user's repository the task's commits. A refusal is only reported. */
export async function publishCommits({ store, session, write }: LeasedTurn): Promise<void> {
  if (!findWorktree(session.workspace)) return;
  const { workspace, workspaceDir } = await loadSession(store, session.id);
  if (workspace.kind !== "managed" || !workspace.worktree || workspaceDir === null) return;
  const { worktree } = workspace;
  try {
    const published = await publishBranch(workspaceDir, worktree);
    if (!published) return;
    await write((locked) => {
      locked.updateSession({ workspace: { ...workspace, worktree: { ...worktree, published } } });
      locked.emit({ type: "notice", text: `The commits are on the branch ${worktree.branch} in ${worktree.top}.` });
    });
  } catch (error) {
    if (!(error instanceof GitError || error instanceof ProgramTimeoutError || systemErrorCode(error))) throw error;
    const text = `The branch ${worktree.branch} in ${worktree.top} was not updated (${errorMessage(error).replace(/\s+/g, " ")}). The commits are in ${workspaceDir}.`;
    await write((locked) => locked.emit({ type: "notice", text }));
  }
}
