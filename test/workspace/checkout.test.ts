import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { directoryBlobs } from "../../src/store/blobs/blobs.js";
import { describeCheckout } from "../../src/workspace/checkout.js";
import { openLedger } from "../../src/workspace/ledger.js";
import { openObjectStore } from "../../src/workspace/object-store.js";
import { restoreState, shareState } from "../../src/workspace/sharing.js";
import { createWorktree, planWorktree } from "../../src/workspace/worktree.js";
import { fetched } from "../fleet/programs.js";
import { bash } from "../policy/repository.js";
import { tempDir } from "../support/temp-dir.js";

afterEach(() => vi.unstubAllEnvs());

const COMMIT = "git -c user.name=Me -c user.email=me@example.com commit -q --allow-empty -m First";

function useGitWithReftable(): void {
  // Reftable came with git 2.45.
  if (!bash("/", "git init -h 2>&1 || true").includes("ref-format"))
    vi.stubEnv("PATH", `${fetched("git")}:${process.env.PATH}`);
}

test.each(["files", "reftable"])("the branch is read from a repository that keeps its refs as %s", async (format) => {
  useGitWithReftable();
  const path = tempDir();
  const readBranch = async () => (await describeCheckout({ kind: "directory", path })).branch;
  bash(path, `git init -q --ref-format=${format} -b fix/größe`);
  expect(await readBranch()).toBe("fix/größe");
  bash(path, `${COMMIT}; git tag fix/größe`);
  expect(await readBranch()).toBe("fix/größe");
  bash(path, "git checkout -q --detach");
  expect(await readBranch()).toBeNull();
});

test("a worktree is on the branch that its agent has switched to", async () => {
  const [source, dir] = [tempDir(), join(tempDir(), "task")];
  bash(source, `git init -q; ${COMMIT}`);
  const worktree = await planWorktree(source, "Fix it");
  const readBranch = async () => (await describeCheckout({ kind: "managed", worktree }, dir)).branch;
  expect(await readBranch()).toBe(worktree.branch);
  await createWorktree(dir, worktree, { PATH: process.env.PATH });
  bash(dir, "git checkout -q -b other");
  expect(await readBranch()).toBe("other");
});

test.for([
  ["-b fix", "refs/heads/fix"],
  ["--detach", "HEAD"],
])("a reftable repository moves to another host as `checkout %s` left it", async ([how, head]) => {
  useGitWithReftable();
  const [home, otherHome, workspaceDir, sessionId] = [tempDir(), tempDir(), tempDir({ a: "A" }), "ses_1"];
  bash(workspaceDir, `git init -q --ref-format=reftable; git add a; ${COMMIT}; git checkout -q ${how}`);
  const snapshot = await openLedger({ home, workspaceDir, sessionId }).snapshot();
  const context = { blobs: directoryBlobs(tempDir()), objects: openObjectStore(home, workspaceDir), sessionId };
  const options = { home, workspaceDir, snapshot, last: undefined, withHistory: true, withEngine: false };
  const state = await shareState(context, options);

  const dir = join(tempDir(), "moved");
  const elsewhere = { ...context, objects: openObjectStore(otherHome, dir) };
  await restoreState(elsewhere, { home: otherHome, dir, state, written: [] });
  expect(bash(dir, "git rev-parse --symbolic-full-name HEAD; git status --short").trim()).toBe(head);
});
