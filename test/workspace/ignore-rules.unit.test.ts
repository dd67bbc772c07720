import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import fc from "fast-check";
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

test("any rules at any depth ignore what they do in git, also where a deeper file includes a directory again", () => {
  const dirs = ["", "a/", "a/build/", "a/build/a/", "a/[b]/", "build/"];
  const paths = dirs.flatMap((dir) => [`${dir}x`, `${dir}x.log`]);
  const { workspaceDir, at } = sampleWorkspace(Object.fromEntries(paths.map((path) => [path, ""])));
  git(workspaceDir, "init", "-q");
  const patterns = ["build/", "build", "/build", "a/build", "a", "*", "*/", "?b?/", "*.log", "x", "build/*", "a/**"];
  const file = fc.array(fc.constantFrom(...patterns.flatMap((it) => [it, `!${it}`])), { maxLength: 3 });
  fc.assert(
    fc.property(fc.tuple(file, file, file), (files) => {
      const rules = Object.fromEntries(files.map((lines, depth) => [`${dirs[depth]}.gitignore`, lines.join("\n")]));
      for (const [path, text] of Object.entries(rules)) writeFileSync(at(path), text);
      const { stdout } = spawnSync("git", ["check-ignore", ...paths], { cwd: workspaceDir, encoding: "utf8" });
      expect(paths.filter(createIgnoreMatcher((path) => rules[path]))).toEqual(stdout.split("\n").filter(Boolean));
    }),
    { seed: 1, numRuns: 200, examples: [[[["build/"], ["!build/"], []]], [[["?b?/"], ["!?b?/"], []]]] },
  );
});

test("the rules of an enclosing repository apply, unless it ignores the whole workspace", async () => {
  const { workspaceDir, at } = sampleWorkspace({ ".gitignore": "*.log\n/scratch/\n", "app/x": "", "scratch/x": "" });
  git(workspaceDir, "init", "-q");
  const ignoresLog = async (dir) => (await loadIgnoreMatcher(at(dir), () => undefined))("x.log");
  expect([await ignoresLog("app"), await ignoresLog("scratch")]).toEqual([true, false]);
});

test("rules with many `**` ignore what they do in git, in their place among the others", () => {
  const dirs = ["a/", "a/a/a/", "a/b/a/a/", "a/a/b/a/b/", "b/a/a/a/b/a/"];
  const paths = dirs.flatMap((dir) => [`${dir}x`, `${dir}x.log`]);
  const { workspaceDir, at } = sampleWorkspace(Object.fromEntries(paths.map((path) => [path, ""])));
  git(workspaceDir, "init", "-q");
  const name = fc.constantFrom("a", "a", "*", "[ab]", "b");
  const end = fc.constantFrom("x", "*.log", "a", "b/", "*", "a/**", "**/x");
  const deep = fc.tuple(name, name, name, end).map((parts) => `**/${parts.join("/**/")}`);
  const rule = fc.tuple(fc.constantFrom("", "", "!"), fc.oneof(deep, end)).map((parts) => parts.join(""));
  fc.assert(
    fc.property(fc.array(rule, { minLength: 1, maxLength: 4 }), (rules) => {
      writeFileSync(at(".gitignore"), rules.join("\n"));
      const isIgnored = createIgnoreMatcher((path) => (path === ".gitignore" ? rules.join("\n") : undefined));
      const { stdout } = spawnSync("git", ["check-ignore", ...paths], { cwd: workspaceDir, encoding: "utf8" });
      expect(paths.filter(isIgnored)).toEqual(stdout.split("\n").filter(Boolean));
    }),
    { seed: 1, numRuns: 150 },
  );
});

test("a rule that would backtrack for ever holds, and one that is too long is passed over", () => {
  const rules = ["x".repeat(100_000), `${"**/a/".repeat(14)}b`, "*.log"].join("\n");
  const isIgnored = createIgnoreMatcher((path) => (path === ".gitignore" ? rules : undefined));
  expect([`${"a/".repeat(60)}c`, `${"a/".repeat(60)}b`, "x.log"].map(isIgnored)).toEqual([false, true, true]);
});
