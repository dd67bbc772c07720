import { execSync } from "node:child_process";
import { beforeEach, expect, test } from "vitest";
import { createRig, hasSandbox } from "../rig.js";

beforeEach(({ skip }) => skip(!hasSandbox));

/** `settings` changes, adds and removes protected files. `plain` does not, and `main` is behind both. */
const BRANCHES = `git init -qb main; git config user.name test; git config user.email test@example.com
  mkdir .claude; echo 1 | tee .claude/kept .claude/gone code; git add .; git commit -m first
  git switch -c plain; echo 1 > other; git add .; git commit -m plain
  git switch -c settings main; git rm .claude/gone; echo 2 | tee .claude/kept .claude/new code; git add .; git commit -m settings
  git switch main; git branch --set-upstream-to settings`;

async function setUp() {
  const rig = createRig({ agent: { sandbox: true } });
  const outside = (script: string) => execSync(script, { cwd: rig.workspaceDir, stdio: "pipe" }).toString();
  outside(BRANCHES);
  return { ...(await rig.worker()), outside, status: () => outside("git status --short --branch --no-ahead-behind") };
}

test("a git command that would change a protected file does not start, and the model is told how to run it", async () => {
  const { run, status } = await setUp();
  const before = status();
  const verbs = ["switch", "checkout -q", "checkout -b copy", "merge -m text", "rebase", "reset --hard", "cherry-pick"];
  for (const command of [...verbs.map((verb) => `git ${verb} settings`), "git pull", "cd .claude && git switch -"])
    await expect(run(`${command} && git commit -am next`), command).rejects.toThrow(/\.claude\/kept.*leave_sandbox/);
  expect(status()).toBe(before);

  await run("git switch settings", { leave_sandbox: true });
  expect(status()).toBe("## settings\n");
});

test("git commands that leave protected files as they are run", async () => {
  const { run, outside } = await setUp();
  const harmless = "git switch -q plain && git checkout settings -- code && git reset -q --hard main";
  expect((await run(harmless)).text).toBe("[exit code 0]");
  outside("git switch settings");
  expect((await run("git rebase -q main && git merge -q plain && git switch -qc next")).exitCode).toBe(0);
});

test("after a switch that could not be foreseen, the model gets a command that completes it", async () => {
  const { run, status } = await setUp();
  const { text } = await run("name=settings; git switch $name > /dev/null 2>&1");
  expect(text).toMatch(/\.claude\/gone, \.claude\/kept.*\.claude\/new.* is no edit/);
  await run(/and: (git reset.*)\]/.exec(text)[1], { leave_sandbox: true });
  expect(status()).toBe("## settings\n");
});

test("a stash that cannot put a protected file back is explained", async () => {
  const { run, outside } = await setUp();
  outside("echo edited > .claude/kept");
  expect((await run("git stash")).text).toContain("git could not change .claude/kept, which the sandbox protects");
});

test("a commit that cannot be signed is explained", async () => {
  const { run, outside } = await setUp();
  outside("git config commit.gpgSign true; git config gpg.program false");
  expect((await run("git commit --allow-empty -m next")).text).toContain("Commit with leave_sandbox");
});

test("a setting or hook that could not be saved is explained", async () => {
  const { run } = await setUp();
  expect((await run("git switch -c mine --track plain")).text).toContain("no setting, remote or upstream branch");
  for (const installer of [`node -e 'fs.writeFileSync(".git/hooks/pre-commit", "")'`, "touch .git/hooks/pre-commit"])
    expect((await run(installer)).text).toContain("--ignore-scripts");
});
