import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";

export const GIT_ENVIRONMENT = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_AUTHOR_NAME: "ci",
  GIT_AUTHOR_EMAIL: "ci@example.com",
  GIT_COMMITTER_NAME: "ci",
  GIT_COMMITTER_EMAIL: "ci@example.com",
};

export const git = (cwd, ...args) =>
  execFileSync("git", args, { cwd, env: GIT_ENVIRONMENT, encoding: "utf8", stdio: "pipe" }).trim();

export function writeFiles(dir, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
}

export function commitAll(dir, ...addOptions) {
  git(dir, "init", "-q", "-b", "main");
  git(dir, "add", "-A", ...addOptions);
  git(dir, "commit", "-q", "--allow-empty", "-m", "Sample");
}

/** A home and a workspace with these files, removed when the test ends. */
export function sampleWorkspace(files = {}) {
  const base = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-files-")));
  onTestFinished(() => rmSync(base, { recursive: true, force: true }));
  const workspaceDir = join(base, "project");
  mkdirSync(workspaceDir);
  writeFiles(workspaceDir, files);
  return {
    base,
    home: join(base, "home"),
    workspaceDir,
    sessionId: "ses_sample",
    at: (path) => join(workspaceDir, path),
    write: (more) => writeFiles(workspaceDir, more),
  };
}
