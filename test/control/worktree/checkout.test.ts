import { createHash } from "node:crypto";
import { existsSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { hasSandbox } from "../../shell/rig.js";
import { afterThisTest } from "../../support/index.js";
import { removeDir, tempDir, visibleParent } from "../../support/temp-dir.js";
import { statuses } from "../../turn/driver.js";
import { bash, worktreeRig } from "./rig.js";

const output = (execution) => execution.tool_calls.at(-1).output;
const LIST_GIT = "find .git -type f -exec cksum {} + | sort -k3";

test("a worktree has the commit of the moment it was asked for, the user's branches, author and remote, and no more", async () => {
  const rig = await worktreeRig("echo 1 > tracked; echo ignored > .gitignore");
  rig.user(`git remote add origin https://me:token@example.com/shop.git; git update-ref refs/remotes/origin/main HEAD
    git config user.name Me; git checkout -q --detach; git commit -qm Detached --allow-empty
    echo 2 > tracked; touch untracked ignored`);
  const look =
    "ls; cat tracked; git log -1 --format=%s; git branch -a; git config user.name; git remote get-url origin";
  const { id } = await rig.submit(look);
  rig.user("git commit -qam Later");
  const before = rig.user(LIST_GIT);

  const run = await rig.driver.turn(id);
  const { branch } = run.workspace.worktree;
  expect(branch).toMatch(/^holdfast\/ls-cat-tracked-git-\w{6}$/);
  expect(output(run)).toContain(
    `tracked\n1\nDetached\n* ${branch}\n  main\n  remotes/origin/main\nMe\nhttps://example.com/shop.git`,
  );
  expect(await rig.notices(run)).toEqual([expect.stringContaining("without your uncommitted and ignored files")]);
  expect(rig.user(LIST_GIT)).toBe(before);
});

test("the branch follows the agent's commits, amended too, but never drops one of the user's", async () => {
  const rig = await worktreeRig();
  const run = await rig.run("git commit -qm One --allow-empty; git tag v1; git branch -f main");
  const { branch } = run.workspace.worktree;
  const log = () => rig.user(`git log --format=%s ${branch} | xargs`).trim();
  expect([log(), rig.user("git tag; git log --format=%s main")]).toEqual(["One first", "first\n"]);
  await rig.followUp(run, "git commit -qm Two --allow-empty --amend");
  expect(log()).toBe("Two first");

  rig.user(`git switch -q ${branch}; git commit -qm Mine --allow-empty; git switch -q main`);
  const last = await rig.followUp(run, "git commit -qm Three --allow-empty");
  expect([last.phase, log()]).toEqual(["COMPLETED", "Mine Two first"]);
  expect(await rig.notices(last)).toContainEqual(expect.stringContaining("was not updated"));
});

test.runIf(hasSandbox)(
  "from a linked worktree's subdirectory, the sandbox commits unasked and gains nothing of the user's",
  async () => {
    const rig = await worktreeRig("mkdir -p apps/shop/db; echo 1 > apps/shop/db/schema; echo .env > .gitignore");
    const linked = mkdtempSync(join(visibleParent(), "worktree-"));
    afterThisTest(() => removeDir(linked));
    rig.user(`git worktree add -q ${linked}; echo TOKEN=hunter2hunter2 > ${linked}/.env`);
    const agent = { policy: { preset: "sandbox" }, sandbox: { read_only: ["db"] } };
    const workspace = { path: join(linked, "apps/shop"), worktree: true };
    const tries = `echo 2 > apps/shop/db/schema; echo > ${linked}/stray; node -p 'fs.readFileSync("${linked}/.e" + "nv", "utf8")'`;
    const run = await rig.run(`${tries}; echo > new; git add -A; git commit -qm Work`, { agent, workspace });

    expect([run.phase, statuses(run)]).toEqual(["COMPLETED", ["COMPLETED"]]);
    expect([output(run), existsSync(join(linked, "stray"))]).toEqual([expect.stringContaining("# Hidden by"), false]);
    expect(rig.user(`git show --name-only --format=%s ${run.workspace.worktree.branch}`)).toBe("Work\n\nnew\n");
    expect(rig.driver.model.requests[0].system).toContain("The user started in apps/shop/");
    // No object is the user's own file, under another name or by reference.
    expect(bash(run.workspace.path, "find .git -type f -links +1; ls .git/objects/info")).toBe("");
    expect(await rig.apply(run)).toMatchObject({ directory: linked, files: [{ path: "new" }] });
  },
);

test("a subdirectory's path rules, instructions and skills still hold", async () => {
  const rig = await worktreeRig(`mkdir -p shop/db shop/.agents/skills/ship; echo 1 > shop/db/keys
    echo Root rule > AGENTS.md; echo Shop rule > shop/AGENTS.md; echo Ships it > shop/.agents/skills/ship/SKILL.md`);
  const agent = { policy: { default: "allow", deny: ["read:db/keys"] } };
  const workspace = { path: join(rig.driver.workspace, "shop"), worktree: true };
  expect(statuses(await rig.run("cat shop/db/keys", { agent, workspace }))).toEqual(["DENIED"]);
  expect(rig.driver.model.requests[0].system).toMatch(/Root rule.*Shop rule.*shop\/.agents\/skills\/ship/s);
});

test("the user's hooks run in the worktree, linked ones too", async () => {
  const rig = await worktreeRig(`printf '#!/bin/sh\\necho checked\\n' > check; chmod +x check; mkdir -p .git/hooks
    ln -s nowhere .git/hooks/commit-msg; ln -s ../../check .git/hooks/pre-commit`);
  expect(output(await rig.run("git commit -qm Work --allow-empty"))).toContain("checked");
});

test("submodules that the user has checked out are there, and changes in them are applied", async () => {
  const library = tempDir();
  bash(library, "git init -q; echo 1 > code; git add -A; git commit -qm first");
  const rig = await worktreeRig(`git -c protocol.file.allow=always submodule -q add ${library} lib`);
  bash(library, "rm -rf .git");
  const run = await rig.run("git status --short; echo 2 >> lib/code");
  await rig.apply(run);
  expect(rig.user("cat lib/code")).toBe("1\n2\n");
});

test("a directory that has no commit to start from is refused", async () => {
  const rig = await worktreeRig();
  const workspace = { path: tempDir(), worktree: true };
  await expect(rig.submit("true", { workspace })).rejects.toThrow("is not in a git repository");
  bash(workspace.path, "git init -q");
  await expect(rig.submit("true", { workspace })).rejects.toThrow("has no commit to start from");
});

test("a checkout that a crash left half made is made anew", async () => {
  const rig = await worktreeRig();
  const { id, session_id } = await rig.submit("wc -l lines");
  const partials = join(rig.driver.home, "workspaces", "sessions", `.${session_id}.partial`);
  rig.user(`mkdir -p ${partials}/attempt/.git`);
  expect([output(await rig.driver.turn(id)), existsSync(partials)]).toEqual([expect.stringContaining("20"), false]);
});

test("a remembered rule holds in every worktree of the repository, and not where one is only claimed", async () => {
  const rig = await worktreeRig();
  const [linked, claimed] = [join(tempDir(), "linked"), tempDir()];
  rig.user(`git worktree add -q ${linked}; cp ${linked}/.git ${claimed}`);
  const start = (path: string, worktree = false) =>
    rig.run("make --version", { agent: {}, workspace: { path, worktree } });
  const asked = await start(linked, true);
  await rig.driver.decide(asked.pending_approvals[0], { action: "approve", always_allow: true });

  for (const [path, worktree] of [[rig.driver.workspace], [rig.driver.workspace, true], [linked]])
    expect((await start(path, worktree)).phase).toBe("COMPLETED");
  expect((await start(claimed)).phase).toBe("WAITING_FOR_APPROVAL");
});

test("the branch keeps its commits when the agent only leaves it, and is not said to have any that git refused", async () => {
  const rig = await worktreeRig();
  const run = await rig.run("git commit -qm One --allow-empty");
  const { branch } = run.workspace.worktree;
  const left = await rig.followUp(run, "git switch -q main");
  expect(rig.user(`git log -1 --format=%s ${branch}`)).toBe("One\n");
  const held = await rig.followUp(
    run,
    `git switch -q ${branch}; for n in 2 3; do git commit -qm $n --allow-empty; done; git rev-parse HEAD > .git/shallow`,
  );
  for (const execution of [left, await rig.driver.answer(held, "approve")])
    expect(await rig.notices(execution)).toEqual([expect.stringContaining("was not updated")]);
});

test("what is protected in the user's checkout is protected in its worktree", async () => {
  const rig = await worktreeRig("mkdir hooks shop; echo > hooks/pre-push; echo > shop/code");
  rig.user("git config core.hooksPath $PWD/hooks");
  const request = { agent: {}, workspace: { path: join(rig.driver.workspace, "shop"), worktree: true } };
  for (const path of ["hooks/pre-push", "shop/.mcp.json"])
    expect(JSON.stringify((await rig.run(`write ${path}`, request)).pending_approvals)).toContain("protected");
});

test("Git LFS content goes into the worktree, and comes back with the branch if it is what its name says", async () => {
  const store = (text: string, content = text) => {
    const oid = createHash("sha256").update(text).digest("hex");
    const dir = `.git/lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}`;
    return `mkdir -p ${dir}; printf ${content} > ${dir}/${oid}`;
  };
  const list = "cat .git/lfs/objects/*/*/* | fold -w1 | sort | xargs";
  const rig = await worktreeRig(`echo > file; ${store("a")}`);
  const held = await rig.run(
    `${list}; ${store("a", "x")}; ${store("b")}; ${store("c", "y")}; git commit -qm B --allow-empty`,
  );
  const run = await rig.driver.answer(held, "approve");
  expect([output(run), rig.user(list)]).toEqual([expect.stringMatching(/^a$/m), "a b\n"]);
});

test("what the agent configures in its checkout does not run when its work is published or applied", async () => {
  const rig = await worktreeRig();
  const ran = join(tempDir(), "ran");
  const keys = "core.fsmonitor core.alternateRefsCommand uploadpack.packObjectsHook filter.x.smudge merge.x.driver";
  const held =
    await rig.run(`echo '* filter=x merge=x' > .gitattributes; echo 21 >> lines; git add -A; git commit -qm Work
    mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch ${ran}\\n' > .git/hooks/reference-transaction; chmod +x .git/hooks/*
    for key in ${keys} filter.x.clean; do git config $key .git/hooks/reference-transaction; done`);
  const run = await rig.driver.answer(held, "approve");
  rig.user("(echo 0; seq 20) > lines");
  await rig.apply(run);
  expect(rig.user(`git log -1 --format=%s ${run.workspace.worktree.branch}; wc -l < lines`)).toMatch(/^Work\s+22\n$/);
  expect(existsSync(ran)).toBe(false);
});
