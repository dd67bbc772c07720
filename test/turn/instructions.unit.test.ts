import { execFileSync } from "node:child_process";
import { linkSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { buildInstructions } from "../../src/turn/instructions.js";

function workspace(files = {}) {
  const root = mkdtempSync(join(tmpdir(), "holdfast-instructions-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const dir = join(root, "work");
  mkdirSync(dir);
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  return dir;
}

const build = (workspaceDir, agent = {}, wantsOutput = false) =>
  buildInstructions({ agent, workspaceDir, wantsOutput });
const skill = (name, description) => `---\nname: ${name}\ndescription: ${description}\n---\nThe long body.\n`;

test("plan mode, structured output and the agent's instructions appear only when they apply", async () => {
  const dir = workspace();
  const plain = await build(dir);
  const full = await build(dir, { mode: "plan", instructions: "Keep the tests green." }, true);
  for (const part of ["# Plan mode", "submit_result", "Keep the tests green."]) {
    expect(full).toContain(part);
    expect(plain).not.toContain(part);
  }
});

test.each([
  ["AGENTS.md", "\uFEFFUse tabs.\r\nNo é.\r\n"],
  ["agents.MD", "Use tabs.\nNo é.\n"],
  ["AGENTS.md", Buffer.from("\uFEFFUse tabs.\r\nNo é.\r\n", "utf16le")],
])("%s reads like a clean file however it was saved", async (name, content) => {
  const clean = await build(workspace({ "AGENTS.md": "Use tabs.\nNo é.\n" }));
  expect(clean).toContain("Use tabs.\nNo é.");
  expect(await build(workspace({ [name]: content }))).toBe(clean);
});

test("an AGENTS.md in UTF-16 without a byte order mark is left out, and the model is told why", async () => {
  const text = await build(workspace({ "AGENTS.md": Buffer.from("Use tabs.", "utf16le") }));
  expect(text).toContain("save it as UTF-8");
  expect(text).not.toContain("\0");
});

test("a long AGENTS.md is cut between characters, and the model is told where the rest is", async () => {
  const text = await build(workspace({ "AGENTS.md": `${"€".repeat(30_000)}END` }));
  expect(text).toContain("€\n\n[The file goes on. Read the rest of AGENTS.md");
  expect(text).not.toContain("END");
});

test("a symlink is followed inside the workspace and never out of it", async () => {
  const dir = workspace({ "docs/rules.md": "Inside.", "../work-other/rules.md": "Outside." });
  symlinkSync("docs/rules.md", join(dir, "AGENTS.md"));
  expect(await build(dir)).toContain("Inside.");
  rmSync(join(dir, "AGENTS.md"));
  symlinkSync("../work-other/rules.md", join(dir, "AGENTS.md"));
  expect(await build(dir)).not.toContain("Outside.");
});

test.each([symlinkSync, linkSync])("an AGENTS.md that links to a credential file is passed over", async (link) => {
  const dir = workspace({ ".env": "KEY=hush" });
  link(join(dir, ".env"), join(dir, "AGENTS.md"));
  expect(await build(dir)).not.toContain("hush");
});

test("an AGENTS.md that is a named pipe is passed over", async () => {
  const dir = workspace();
  execFileSync("mkfifo", [join(dir, "AGENTS.md")]);
  expect(await build(dir)).toBe(await build(workspace()));
});

test("skills in the usual places are indexed without their bodies, and the first of a name wins", async () => {
  const text = await build(
    workspace({
      ".agents/skills/release/SKILL.md": skill("release", ">\n  Cut a\n  release."),
      ".claude/skills/release/SKILL.md": skill("release", "A copy."),
      ".claude/skills/pdf/skill.md": `\uFEFF${skill("pdf", "Use when: a PDF is involved").replaceAll("\n", "\r\n")}`,
      ".claude/skills/bare/SKILL.md": "# Tidy imports\n\nThe long body.",
    }),
  );
  expect(text.split("\n").slice(-3)).toEqual([
    "- release (.agents/skills/release/SKILL.md): Cut a release.",
    "- bare (.claude/skills/bare/SKILL.md): Tidy imports",
    "- pdf (.claude/skills/pdf/skill.md): Use when: a PDF is involved",
  ]);
  expect(text).not.toContain("The long body.");
});

test("an agent's skill directories replace the usual ones, and none outside the workspace is read", async () => {
  const dir = workspace({
    ".agents/skills/usual/SKILL.md": skill("usual", "x"),
    "one/SKILL.md": skill("single", "x"),
    "../outside/far/SKILL.md": skill("far", "x"),
  });
  symlinkSync("../outside", join(dir, "linked"));
  const text = await build(dir, { skills: ["one", "../outside", "linked", "absent"] });
  expect(text.match(/^- \w+ \(.*SKILL\.md\)/gm)).toEqual(["- single (one/SKILL.md)"]);
});

test("at most 100 skills are indexed", async () => {
  const files = Array.from({ length: 101 }, (_, n) => [`.agents/skills/s${n}/SKILL.md`, skill(`s${n}`, "x")]);
  expect((await build(workspace(Object.fromEntries(files)))).match(/SKILL\.md\)/g)).toHaveLength(100);
});

test("instructions and skills come from the top of the repository down, with CLAUDE.md where AGENTS.md is missing", async () => {
  const dir = workspace({
    "../AGENTS.md": "Rule above.",
    ".git/HEAD": "",
    "AGENTS.md": "Rule top.",
    "CLAUDE.md": "Rule shadowed.",
    ".agents/skills/release/SKILL.md": skill("release", "x"),
    "apps/CLAUDE.md": "Rule apps.",
    "apps/shop/AGENTS.md": "Rule shop.",
    "apps/blog/AGENTS.md": "Rule blog.",
  });
  const text = await build(join(dir, "apps/shop"));
  expect(text.match(/Rule \w+/g)).toEqual(["Rule top", "Rule apps", "Rule shop"]);
  expect(text).toContain("- release (../../.agents/skills/release/SKILL.md)");
});

test("nothing above a workspace is read outside a repository, or from one that only holds Holdfast's home", async () => {
  const files = { "AGENTS.md": "Rule above.", "home/task/a": "" };
  expect(await build(join(workspace(files), "home/task"))).not.toContain("Rule above");
  const home = join(workspace({ ...files, ".git/HEAD": "" }), "home");
  const text = await buildInstructions({ agent: {}, workspaceDir: join(home, "task"), home, wantsOutput: false });
  expect(text).not.toContain("Rule above");
});
