import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { readApproval } from "../../../src/control/approval-report.js";
import { readBoundDiff } from "../../../src/control/review/bound-diff.js";
import { afterThisTest } from "../../support/index.js";
import { call, reviewedDriver } from "./reviewed-driver.js";
import { actor } from "./rig.js";

const write = (file_path: string, content: string) => call("write_file", { file_path, content });

test("an approval's diff is of the files that it binds, whoever changed them, and hides what was ignored", async () => {
  const rig = await reviewedDriver({ ".gitignore": "local.cfg\n", "local.cfg": "private words\n" });
  afterThisTest(rig.close);
  const git = (...args: string[]) => execFileSync("git", args, { cwd: rig.at(".") });
  git("init", "--quiet", "--initial-branch=main");
  const steps = ["deploy.sh", "gone.txt", "kept.txt"].map((path) => write(path, "the agent's\n"));
  const held = await rig.work([...steps, call("execute", { command: "sh deploy.sh" })]);
  const [first] = held.pending_approvals;

  writeFileSync(rig.at("deploy.sh"), "someone else's\n");
  writeFileSync(rig.at(".gitignore"), "");
  rmSync(rig.at("gone.txt"));
  git("symbolic-ref", "HEAD", "refs/heads/release");
  const [second] = (await rig.approve(held)).pending_approvals;
  writeFileSync(rig.at("deploy.sh"), "later still\n");

  const added = (path: string, text: string) => ({ path, patch: expect.stringContaining(`+${text}`) });
  expect((await readBoundDiff(rig.control, actor, first.id)).items).toMatchObject(
    ["deploy.sh", "gone.txt", "kept.txt"].map((path) => added(path, "the agent's")),
  );
  expect((await readBoundDiff(rig.control, actor, second.id)).items).toMatchObject([
    { path: ".gitignore", unattributed: true },
    { ...added("deploy.sh", "someone else's"), unattributed: true },
    { path: "local.cfg", patch: "", omitted: "secret" },
    added("kept.txt", "the agent's"),
  ]);
  expect([first.branch, second.branch]).toEqual(["main", "release"]);
  expect(await readApproval(rig.control, actor, first.id)).toMatchObject({
    state: "approved",
    call_status: "WAITING_APPROVAL",
    next_approval_id: second.id,
  });
});
