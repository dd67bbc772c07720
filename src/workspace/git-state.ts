// How the user's repository stands, in git's own short words.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { LIMITS } from "../domain/limits.js";
import { currentSignal } from "../os/cancellation.js";
import { type GitContext, queryGit, type Repository, switchOffFilters } from "./repositories.js";

/** What git keeps in its directory while an operation is unfinished. */
const OPERATIONS = {
  "rebase-merge": "rebase",
  "rebase-apply": "rebase",
  MERGE_HEAD: "merge",
  CHERRY_PICK_HEAD: "cherry-pick",
  REVERT_HEAD: "revert",
  BISECT_LOG: "bisect",
};

const PLAIN_STATUS = { "color.status": "false", "status.relativePaths": "true", "core.quotePath": "false" };

export interface GitState {
  /** Undefined where HEAD is detached, or git cannot read the repository. */
  branch: string | undefined;
  unfinished: string | undefined;
  /** `git status --short --branch` for `cwd` and below. Undefined where git fails or takes too long. */
  status: string[] | undefined;
  /** Newest first. */
  commits: string[];
}

/** Starts no hook, filter or monitor, since an agent may have written them, and writes nothing. */
export async function readGitState({ gitDir }: Repository, git: GitContext): Promise<GitState> {
  async function readStatus() {
    const settings = { ...(await switchOffFilters(git)), ...PLAIN_STATUS };
    // To see whether a submodule is dirty, git would run there, under that repository's filters.
    const options = ["--short", "--branch", "--untracked-files=normal", "--ignore-submodules=dirty"];
    return queryGit(["status", ...options, "--", "."], { ...git, settings });
  }
  const log = ["log", `-${LIMITS.prompt.commits}`, "--no-color", "--format=%h %<(100,trunc)%s"];
  const [branch, status, commits = []] = await Promise.all(
    [queryGit(["symbolic-ref", "--short", "-q", "HEAD"], git), readStatus(), queryGit(log, git)].map(toLines),
  );
  const unfinished = Object.entries(OPERATIONS).find(([name]) => existsSync(join(gitDir, name)))?.[1];
  return { branch: branch?.[0], unfinished, status, commits };
}

/** A task can go on without an answer. */
async function toLines(answer: Promise<string | undefined>): Promise<string[] | undefined> {
  const text = await answer.catch(() => void currentSignal()?.throwIfAborted());
  return text?.split("\n").flatMap((line) => line.trimEnd() || []);
}
