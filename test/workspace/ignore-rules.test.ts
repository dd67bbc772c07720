import { expect, test } from "vitest";
import { createIgnoreMatcher, loadIgnoreMatcher } from "../../src/workspace/ignore-rules.js";
import { git, sampleWorkspace } from "./sample.js";

test("paths are ignored exactly where git ignores them", () => {
  const rules = {
    ".gitignore": "\uFEFF*.log\r\nbuild/\n/top\n!build/kept\n",
    "a/.gitignore": "!*.log\n/b/c\n",
    "build/.gitignore": "!*\n",
  };
  const paths = ["x", "x.log", "top", "a/top", "a/x.log", "a/b/c", "a/b/d", "a/build/x", "b/c", "build/kept"];
  const { workspaceDir } = sampleWorkspace({ ...rules, ...Object.fromEntries(paths.map((path) => [path, ""])) });
  git(workspaceDir, "init", "-q");
  const isIgnored = createIgnoreMatcher((path) => rules[path]);
  expect(paths.filter(isIgnored)).toEqual(git(workspaceDir, "check-ignore", ...paths).split("\n"));
});

test("the rules of an enclosing repository apply, unless it ignores the whole workspace", async () => {
  const { workspaceDir, at } = sampleWorkspace({ ".gitignore": "*.log\n/scratch/\n", "app/x": "", "scratch/x": "" });
  git(workspaceDir, "init", "-q");
  const ignoresLog = async (dir) => (await loadIgnoreMatcher(at(dir), () => undefined))("x.log");
  expect([await ignoresLog("app"), await ignoresLog("scratch")]).toEqual([true, false]);
});
