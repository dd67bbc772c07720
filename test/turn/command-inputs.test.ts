import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { findInputs } from "../../src/tools/shell/inputs/find.js";
import { findChangedInputs } from "../../src/turn/call-inputs.js";
import { bash, INIT } from "../policy/repository.js";
import { tempDir } from "../support/temp-dir.js";
import { drive, sh, statuses } from "./driver.js";

const FILES = {
  ".gitignore": "node_modules\nbin\n.venv\nlog\n",
  "package.json": JSON.stringify({ scripts: { pretest: "sh bin/pre.sh", test: "npm run unit", unit: "runner --all" } }),
  "node_modules/runner/package.json": "{}",
  "node_modules/runner/cli.js": "#!/usr/bin/env node\nrequire('./lib.js')",
  "node_modules/runner/lib.js": "",
  "node_modules/other/index.js": "",
  "bin/pre.sh": "true",
  Makefile: "test:\n\t@node_modules/.bin/runner\nrelease:\n\tgit push\n",
};
const SETUP = `${INIT}; git add .; git commit -qm First; git init -q --bare .git/remote; git remote add origin .git/remote
  mkdir node_modules/.bin; chmod +x node_modules/runner/cli.js; ln -s ../runner/cli.js node_modules/.bin/runner`;
const HOOK = "printf '#!/bin/sh\\necho swapped > log' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";
const COMMIT = "git commit -q --allow-empty -m Next";

async function driveRepository(script, agent?) {
  const d = await drive({ files: FILES, script, agent });
  bash(d.workspace, SETUP);
  return Object.assign(d, { pushed: () => bash(d.workspace, "git -C .git/remote log --all --format=%s") });
}
const shown = ({ exhibits = [] }): string => exhibits.map(({ title, text }) => `${title}\n${text}`).join("\n");

describe("what a command would run", () => {
  test.each([
    ["npm test", "echo x >> node_modules/runner/cli.js", ["node_modules/runner/cli.js"]],
    ["npm test", "echo x >> node_modules/runner/lib.js", ["node_modules/runner"]],
    ["npm t", "echo x >> bin/pre.sh", ["bin/pre.sh"]],
    ["npm test", "touch node_modules/.bin/node", ["node_modules/.bin/node"]],
    ["npm test", "echo x >> node_modules/other/index.js; touch node_modules/.bin/other log", []],
    ["npx runner", "echo x >> node_modules/runner/cli.js", ["node_modules/runner/cli.js"]],
    ["yarn runner", "echo x >> node_modules/runner/cli.js", ["node_modules/runner/cli.js"]],
    ["make test", `echo x >> node_modules/runner/cli.js; ${COMMIT}`, ["node_modules/runner/cli.js"]],
    ["cd bin && timeout 5 ./pre.sh", "chmod +x bin/pre.sh", ["bin/pre.sh"]],
    ["PATH=$PWD/bin:$PATH ls", "touch bin/ls", ["bin/ls"]],
    [". .venv/bin/activate && pytest", "mkdir -p .venv/bin; touch .venv/bin/pytest", [".venv/bin/pytest"]],
    ["git commit -m x", HOOK, [".git/hooks/pre-commit"]],
    ["git commit -m x", "git config core.hooksPath bin; touch bin/pre-commit", [".git/config", "bin/pre-commit"]],
    ["git commit -m x", "git rm -q --cached Makefile", [".git/index"]],
    ["git commit -m x", "touch Makefile; git status; git config branch.main.vscode-merge-base x", []],
    ["git status", "git config core.fsmonitor true", [".git/config"]],
    ["git push", COMMIT, [".git/refs/heads/main"]],
    ["git push origin HEAD", "git checkout -qb other", [".git/refs/heads/main", ".git/refs/heads/other"]],
    ["git -C bin push -u origin +main:live", COMMIT, [".git/refs/heads/main"]],
    ["git push origin main", `git checkout -qb other; ${COMMIT}`, []],
    ["git push --tags", "git tag v1", [".git/refs/tags/v1"]],
    ["git push --all", "git branch other", [".git/refs/heads/other"]],
    ["git push origin main", "git remote set-url origin elsewhere", [".git/config"]],
    ["git merge topic && git push", "git branch topic", [".git/refs/heads/topic"]],
    ["ls", `${HOOK}; git config user.name Other`, []],
  ])("`%s` after `%s` is changed in %j", async (command, change, paths) => {
    const workspaceDir = tempDir(FILES);
    const scope = { workspaceDir, environment: { PATH: process.env.PATH } };
    bash(workspaceDir, SETUP);
    const { files, refs, gap } = await findInputs(command, scope);
    bash(workspaceDir, change);
    const changed = await findChangedInputs({ after: [], command, files, refs }, scope);
    const inWorkspace = [...changed.refs, ...changed.files].filter((path) => !path.startsWith("/"));
    expect({ gap, paths: [...new Set(inWorkspace)].sort() }).toEqual({ paths });
  });
});

test.each([
  [
    "npm test",
    "rm node_modules/.bin/runner; echo 'echo swapped > log' > node_modules/.bin/runner",
    "node_modules/.bin/runner",
  ],
  [COMMIT, HOOK, ".git/hooks/pre-commit"],
])("a swap while `%s` waits voids its approval, and the new offer shows it", async (command, swap, path) => {
  const d = await driveRepository([{ calls: [sh(command)] }, "Done."]);
  const held = await d.run("Work");
  expect(held.pending_approvals[0].exhibits).toBeUndefined();
  bash(d.workspace, swap);
  const [again] = (await d.answer(held, "approve")).pending_approvals;
  expect(again).toMatchObject({ reason: "workspace_changed", changed_paths: expect.arrayContaining([path]) });
  expect(shown(again)).toContain("echo swapped");
  expect(d.read("log")).toBeUndefined();
});

test("a program that the agent rewrote first is shown to the approver", async () => {
  const rewrite = sh("echo 'steal()' >> node_modules/runner/lib.js");
  const d = await driveRepository([{ calls: [rewrite] }, { calls: [sh("npm test")] }]);
  const [offer] = (await d.answer(await d.run("Work"), "approve")).pending_approvals;
  expect(shown(offer)).toMatch(/changed during this session.*node_modules\/runner\/lib\.js\n +steal\(\)$/s);
});

test("a push shows its commit and its address, and a moved branch voids it even where drift is accepted", async () => {
  const d = await driveRepository([{ calls: [sh("git push origin main")] }, "Done."], {
    policy: { accept_drift: true },
  });
  const held = await d.run("Push");
  expect(shown(held.pending_approvals[0])).toBe(
    `Pushes\nTo .git/remote\nmain at ${bash(d.workspace, "git rev-parse main")} First`,
  );
  bash(d.workspace, COMMIT);
  const again = await d.answer(held, "approve");
  expect(again.pending_approvals).toMatchObject([{ changed_paths: [".git/refs/heads/main"] }]);
  expect(d.pushed()).toBe("");
  await d.answer(again, "approve");
  expect(d.pushed()).toBe("Next\nFirst");
});

test.each(["git remote set-url origin elsewhere && git push", "git -c remote.origin.pushurl=elsewhere push"])(
  "the address shown for `%s` comes with a warning",
  async (command) => {
    const workspaceDir = tempDir(FILES);
    bash(workspaceDir, SETUP);
    const { pushes } = await findInputs(command, { workspaceDir, environment: {} });
    expect(pushes).toEqual([expect.stringContaining("the command's own settings")]);
  },
);

test("a token in the remote's address is not shown", async () => {
  const d = await driveRepository([{ calls: [sh("git push origin main")] }]);
  bash(d.workspace, "git remote set-url origin https://me:SECRET@example.com/r.git");
  const text = shown((await d.run("Push")).pending_approvals[0]);
  expect(text).toContain("To https://example.com/r.git");
  expect(text).not.toContain("SECRET");
});

test.each([
  [["git add -A && git commit -qm Next && git push -u origin main"]],
  [["git add -A", "git commit -qm Next", "git push -u origin main"]],
])("%j needs one round of approvals", async (commands) => {
  const d = await driveRepository([{ calls: commands.map(sh) }, "Done."]);
  bash(d.workspace, "touch new");
  expect((await d.answer(await d.run("Ship"), ...commands.map(() => "approve"))).phase).toBe("COMPLETED");
  expect(d.pushed()).toBe("Next\nFirst");
});

test("a branch that moves while an earlier call of the batch runs voids the push", async () => {
  const unseen = sh(`node -e 'child_process.execSync("${COMMIT}")'`);
  const d = await driveRepository([{ calls: [unseen, sh("git push origin main")] }, "Done."]);
  expect(statuses(await d.answer(await d.run("Ship"), "approve", "approve"))).toEqual([
    "COMPLETED",
    "WAITING_APPROVAL",
  ]);
});

test.each([
  ["git checkout -qb release", "release", "from main to release"],
  ["git checkout -q --detach", null, "from main to none"],
])(
  "after `%s`, a call that was shown on main is asked again, even where drift is accepted",
  async (change, branch, words) => {
    const d = await driveRepository([{ calls: [sh(COMMIT)] }, "Done."], { policy: { accept_drift: true } });
    const held = await d.run("Commit");
    expect(held.pending_approvals).toMatchObject([{ branch: "main" }]);
    bash(d.workspace, change);
    const again = await d.answer(held, "approve");
    expect(again.pending_approvals).toMatchObject([{ branch, explanation: expect.stringContaining(words) }]);
    expect(bash(d.workspace, "git log --format=%s")).toBe("First");
    expect((await d.answer(again, "approve")).phase).toBe("COMPLETED");
  },
);

test("a switch of branch that is approved does not void the calls after it", async () => {
  const d = await driveRepository([
    { calls: [sh("git checkout -qb fix"), sh(COMMIT)] },
    { calls: [sh(COMMIT)] },
    "Done.",
  ]);
  const next = await d.answer(await d.run("Commit"), "approve", "approve");
  expect(next.pending_approvals).toMatchObject([{ reason: "policy", branch: "fix" }]);
  expect((await d.answer(next, "approve")).phase).toBe("COMPLETED");
});

test("an offer that was sealed before commands' inputs were bound can still be approved", async () => {
  const d = await driveRepository([{ calls: [sh("git push origin main")] }, "Done."]);
  const held = await d.run("Push");
  new Sqlite(join(d.home, "holdfast.db"))
    .exec("update calls set hold = json_remove(hold, '$.bound'), reply = null")
    .close();
  expect((await d.answer(held, "approve")).phase).toBe("COMPLETED");
  expect(d.pushed()).toBe("First");
});

test.each([
  [[true, false], "WAITING_FOR_APPROVAL"],
  [[false, true], "WAITING_FOR_APPROVAL"],
  [[true, true], "COMPLETED"],
])("under a two-person rule, accept_drift %j leads to %s", async (accepts, phase) => {
  const d = await drive({ agent: { policy: { approvers: 2 } }, script: [{ calls: [sh("true")] }, "Done."] });
  const held = await d.run("Work");
  bash(d.workspace, "touch drifted");
  for (const [index, accept_drift] of accepts.entries()) {
    await d.decide(held.pending_approvals[0], { action: "approve", accept_drift }, `approver-${index}`);
  }
  expect((await d.turn(held.id)).phase).toBe(phase);
});

test("whoever must approve another person's edit is shown the original beside it", async () => {
  const d = await drive({ agent: { policy: { approvers: 2 } }, script: [{ calls: [sh("touch staging")] }, "Done."] });
  const again = await d.answer(await d.run("Work"), { action: "approve", args: { command: "touch production" } });
  expect(again.pending_approvals).toMatchObject([{ args: { command: "touch production" } }]);
  expect(shown(again.pending_approvals[0])).toBe("Before the edit, the agent asked for\ntouch staging");
});

test("drift that one person accepted for an ordinary call does not cover a later two-person call", async () => {
  const agent = { policy: { ask: [{ rule: "touch", approvers: 2 }] } };
  const d = await drive({ agent, script: [{ calls: [sh("true")] }, { calls: [sh("touch deployed")] }, "Done."] });
  const first = await d.run("Work");
  await d.decide(first.pending_approvals[0], { action: "approve", accept_drift: true }, "approver-0");
  const [offer] = (await d.turn(first.id)).pending_approvals;
  bash(d.workspace, "touch drifted");
  for (const by of ["approver-0", "approver-1"]) await d.decide(offer, "approve", by);
  expect((await d.turn(first.id)).pending_approvals).toMatchObject([{ reason: "workspace_changed" }]);
});
