import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { pushRequestSchema } from "../../src/api/review.js";
import { filesDirectory } from "../../src/config/home.js";
import { forkSession } from "../../src/control/fork.js";
import { pushSession } from "../../src/control/push.js";
import { loadInput } from "../../src/store/executions.js";
import { listUndeliveredNotes } from "../../src/store/notes.js";
import { commitAll, git, writeFiles } from "../workspace/sample.js";
import { actor, reviewRig, VARIED } from "./review/rig.js";

test("a fork has the files as they were at the end of its execution, byte for byte", async () => {
  const rig = await reviewRig({ ".gitattributes": "* text eol=lf\n" });
  rig.sh(VARIED.setUp);
  const first = await rig.start();
  await first.turn(VARIED.change);
  await first.end();
  const atEnd = rig.treeOf();
  writeFiles(filesDirectory(rig.home, first.sessionId), { "attachments/spec.md": "The spec" });
  await (await rig.start({ session_id: first.sessionId })).turn("touch later");

  const fork = await forkSession(rig.control, actor, first.id);
  expect(rig.treeOf(fork.workspace_dir)).toBe(atEnd);
  expect(readFileSync(join(filesDirectory(rig.home, fork.session_id), "attachments/spec.md"), "utf8")).toBe("The spec");
  expect((await rig.start({ session_id: fork.session_id })).sessionId).toBe(fork.session_id);
});

test("a fork of a repository has its history, and no remote that leads to the user's directory", async () => {
  const rig = await reviewRig({ a: "1\n", ".gitignore": "deps\n", deps: "" });
  commitAll(rig.workspaceDir);
  const run = await rig.start();
  await run.turn("echo 2 >> a; dd if=/dev/null of=huge bs=1 seek=100000000");
  await run.end();
  const { workspace_dir: dir, left_out } = await forkSession(rig.control, actor, run.id);
  expect([git(dir, "status", "--short"), git(dir, "log", "--format=%s"), git(dir, "remote")]).toEqual([
    "M a",
    "Sample",
    "",
  ]);
  expect([left_out, existsSync(join(dir, "huge")), existsSync(join(dir, "deps"))]).toEqual([["huge"], false, false]);
});

test("a fork that is asked for again with its key is made once, even by requests that overlap", async () => {
  const rig = await reviewRig();
  const run = await rig.start();
  await run.turn("touch a");
  await run.end();
  const fork = (idempotencyKey: string) => forkSession(rig.control, actor, run.id, { idempotencyKey });
  const [first, twin] = await Promise.all([fork("one"), fork("one")]);
  expect([twin, await fork("one")]).toEqual([first, first]);
  expect(readdirSync(dirname(first.workspace_dir))).toEqual([first.session_id]);
  expect((await fork("two")).session_id).not.toBe(first.session_id);
});

test("an engine whose conversation cannot be copied is told it", async () => {
  const rig = await reviewRig();
  const run = await rig.start({ agent: { harness: "cursor" } });
  await run.turn("true");
  await run.end();
  const fork = await forkSession(rig.control, actor, run.id);
  const [note] = await listUndeliveredNotes(rig.control.store, fork.session_id, "");
  expect(note.text).toContain("User: Do the task\nYou: Done.");
});

test("an execution that is open, or that never worked, cannot be forked", async () => {
  const rig = await reviewRig();
  const run = await rig.start();
  await expect(forkSession(rig.control, actor, run.id)).rejects.toThrow("has not ended");
  await run.end();
  await expect(forkSession(rig.control, actor, run.id)).rejects.toThrow("nothing to fork");
});

test("the push command commits the work and makes the branch, with the message as text", async () => {
  const rig = await reviewRig({ a: "1" });
  commitAll(rig.workspaceDir);
  rig.sh("git clone -q --bare . ../origin.git; git remote add origin ../origin.git");
  const run = await rig.start({ workspace: { repo: join(rig.base, "origin.git") } });
  await run.turn("echo 2 > a");
  const commit_message = "Don't $(touch ../ran)";
  const push = await pushSession(rig.control, actor, run.id, { branch: "fix/a", commit_message });
  rig.sh((await loadInput(rig.control.store, push.id)).message.split("\n").at(-1));
  expect(git(join(rig.base, "origin.git"), "log", "-1", "--format=%s", "fix/a")).toBe(commit_message);
  expect(git(join(rig.base, "origin.git"), "show", "fix/a:a")).toBe("2");
});

test("only a cloned workspace can be pushed, and only to a plain branch name", async () => {
  const rig = await reviewRig();
  const { id } = await rig.start();
  await expect(pushSession(rig.control, actor, id, { branch: "x" })).rejects.toMatchObject({ code: "conflict" });
  const names = ["--force", "a b", "a..b", "a/", "a.lock", "+main", "a:b", "fix/a-1.2"];
  expect(names.filter((branch) => pushRequestSchema.safeParse({ branch }).success)).toEqual(["fix/a-1.2"]);
});
