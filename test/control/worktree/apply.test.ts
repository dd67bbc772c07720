import { expect, test } from "vitest";
import { applyRetention, deleteSession } from "../../../src/control/deletion/delete-session.js";
import { forkSession } from "../../../src/control/fork.js";
import { decideChanges } from "../../../src/control/review/decide.js";
import { LIMITS } from "../../../src/domain/limits.js";
import { actor, VARIED } from "../review/rig.js";
import { bash, LIST_FILES, worktreeRig } from "./rig.js";

const edit = (line: number, text: string, file = "lines") =>
  `sed '${line}s/^[0-9a-z]*/${text}/' ${file} > .new; cat .new > ${file}; rm .new`;

test("files of every kind are applied exactly, and an undo restores them", async () => {
  const rig = await worktreeRig(VARIED.setUp);
  const before = rig.files();
  const run = await rig.run(VARIED.change);
  expect(rig.files()).toBe(before);

  await rig.apply(run);
  expect(rig.files()).toBe(bash(run.workspace.path, LIST_FILES));
  await rig.undo(run);
  expect(rig.files()).toBe(before);
  expect(await rig.undo(run)).toMatchObject({ files: [], notices: ["Nothing of this session is applied."] });
});

test("staged, unstaged and untracked work stays, through renames on either side and other line endings", async () => {
  const rig = await worktreeRig(
    "seq 20 > lines; seq 101 120 > old; seq 201 220 > mine; seq 301 320 > dos; echo 1 > run",
  );
  const theirs = ["lines", "mine", "dos"].map((file) => edit(1, "agent", file));
  const run = await rig.run(`${theirs.join(";")}; git mv old new; git commit -qam Work; echo 2 > run; echo > added`);
  rig.user(`git mv mine moved; git commit -qm Move; ${edit(10, "staged")}; git add lines; ${edit(20, "unstaged")}
    ${edit(20, "user", "old")}; echo > untracked; chmod +x run; awk '{ printf "%s\\r\\n", $0 }' dos > .new; mv .new dos`);
  const [before, index] = [rig.files(), rig.user("git rev-parse HEAD; cksum .git/index")];

  const { files } = await rig.apply(run);
  expect(files.map(({ kind, path }) => `${kind} ${path}`)).toEqual([
    ...["added added", "modified dos", "modified lines", "modified moved"],
    ...["added new", "deleted old", "modified run"],
  ]);
  expect(rig.user("grep [a-z] lines new moved dos; test -x run; test -f untracked; cat run")).toBe(
    "lines:agent\nlines:staged\nlines:unstaged\nnew:user\nmoved:agent\ndos:agent\r\n2\n",
  );
  expect(rig.user("git rev-parse HEAD; cksum .git/index")).toBe(index);
  await rig.undo(run);
  expect(rig.files()).toBe(before);
});

test("a conflict changes nothing, and every file in conflict is named", async () => {
  const rig = await worktreeRig("seq 20 > lines; echo 1 > gone; printf '\\0a' > binary; ln -s a link; echo 1 > clean");
  const both = (who: string) =>
    `${edit(1, who)}; echo ${who} > added; printf '\\0${who}' > binary; ln -sfn ${who} link; `;
  const run = await rig.run(`${both("agent")} rm gone; echo 2 > clean; mkdir way; echo 3 > way/in`);
  rig.user(`${both("user")} echo 2 > gone; ln -s .git way`);
  const before = rig.files();

  const error = await rig.apply(run).catch((thrown) => thrown);
  expect(error.code).toBe("apply_conflict");
  expect(error.message.match(/"[^"]+"/g).map(JSON.parse)).toEqual([
    "added",
    "binary",
    "gone",
    "lines",
    "link",
    "way/in",
  ]);
  expect(rig.files()).toBe(before);
});

test("when asked, lines in conflict are written between markers, and that can be undone", async () => {
  const rig = await worktreeRig("seq 1 > lines");
  const run = await rig.run("echo agent > lines");
  rig.user("echo user > lines");
  await expect(rig.apply(run)).rejects.toThrow("--markers");
  expect((await rig.apply(run, { markers: true })).notices).toEqual(['Resolve the conflict markers in "lines".']);
  expect(rig.user("cat lines")).toBe("<<<<<<< yours\nuser\n=======\nagent\n>>>>>>> agent\n");
  await rig.undo(run);
  expect(rig.user("cat lines")).toBe("user\n");
});

test("each apply brings only what is new, and each undo takes back one, around later edits", async () => {
  const rig = await worktreeRig();
  const words = () => rig.user("grep [a-z] lines | xargs").trim();
  const first = await rig.run(`${edit(1, "first")}; echo 1 > early; echo 2 > late`);
  const discard = (path: string) => decideChanges(rig.control, actor, first.id, { action: "discard", paths: [path] });
  await discard("early");
  const second = await rig.followUp(first, `${edit(1, "second")}; ${edit(10, "more")}`);
  await discard("late");

  expect((await rig.apply(first)).files).toEqual([{ path: "lines", kind: "modified" }]);
  expect([(await rig.apply(first)).files, words()]).toEqual([[], "first"]);
  await rig.apply(second);
  expect([(await rig.apply(first)).files, words()]).toEqual([[], "second more"]);

  rig.user(`${edit(20, "user")}; ${edit(10, "clash")}`);
  await expect(rig.undo(second)).rejects.toThrow(/Nothing was undone, because "lines"/);
  rig.user(edit(10, "more"));
  await rig.undo(second);
  expect(words()).toBe("first user");
  await rig.undo(second);
  expect(words()).toBe("user");
  await rig.apply(second);
  expect(words()).toBe("second more user");
});

test("a file that git only stops tracking is not deleted, and what setup wrote is not applied", async () => {
  const rig = await worktreeRig("echo 1 > local.conf");
  const agent = { policy: { default: "allow" }, setup: ["echo > prepared"] };
  const run = await rig.run("echo local.conf > .gitignore; git rm -q --cached local.conf", { agent });
  expect(await rig.apply(run)).toMatchObject({
    files: [{ path: ".gitignore" }],
    notices: [expect.stringContaining("local.conf")],
  });
  expect(rig.user("ls")).toBe("local.conf\n");
});

test("a fork of a worktree can be applied in its place", async () => {
  const rig = await worktreeRig("seq 20 > lines; git config user.email me@example.com");
  const run = await rig.run(edit(1, "first"));
  const forked = await rig.followUp(await forkSession(rig.control, actor, run.id), edit(20, "fork"));
  const { path, worktree } = forked.workspace;
  expect(worktree.branch).not.toBe(run.workspace.worktree.branch);
  expect(bash(path, "git branch --show-current; git config user.email")).toBe(`${worktree.branch}\nme@example.com\n`);
  await rig.apply(forked);
  expect(rig.user("grep [a-z] lines")).toBe("first\nfork\n");
});

test("neither deletion nor retention takes unapplied work unasked", async () => {
  const rig = await worktreeRig();
  const [unapplied, stashed] = [await rig.run("echo > a"), await rig.run("echo > lines; git stash -q")];
  const [applied, merged] = [await rig.run("echo > b"), await rig.run("echo > c; git add c; git commit -qm C")];
  const idle = await rig.run("true");
  await rig.apply(applied);
  rig.user(`git merge -q ${merged.workspace.worktree.branch}`);

  // The driver's clock is years ahead.
  const deleted = await applyRetention(rig.control, -100_000);
  expect(deleted.sort()).toEqual([applied, merged, idle].map(({ session_id }) => session_id).sort());
  for (const { session_id } of [unapplied, stashed]) {
    await expect(deleteSession(rig.control, actor, session_id)).rejects.toMatchObject({ code: "unapplied_work" });
    expect(await deleteSession(rig.control, actor, session_id, true)).toBe(session_id);
  }
});

test("only a worktree's ended execution can be applied", async () => {
  const rig = await worktreeRig();
  await expect(rig.apply(await rig.submit("true"))).rejects.toThrow("has not ended");
  const inPlace = await rig.run("true", { workspace: { path: rig.driver.workspace } });
  await expect(rig.apply(inPlace)).rejects.toThrow("did not run in a worktree");
});

test("an apply that the user has thrown away no longer counts", async () => {
  const rig = await worktreeRig();
  const first = await rig.run(`${edit(1, "first")}; echo > added`);
  await rig.apply(first);
  rig.user(`git checkout -q .; git clean -qf; ${edit(20, "user")}`);
  await expect(deleteSession(rig.control, actor, first.session_id)).rejects.toThrow("holdfast apply");

  const second = await rig.followUp(first, edit(10, "second"));
  await rig.apply(second);
  expect(rig.user("grep [a-z] lines; ls")).toBe("first\nsecond\nuser\nadded\nlines\n");
  rig.user("rm added");
  expect((await rig.apply(second)).files).toEqual([]);
  await rig.undo(second);
  expect((await rig.undo(second)).notices).toEqual(["Nothing of this session is applied."]);
});

test("ignored and oversized files stop no apply, and keep the worktree until they are copied or removed", async () => {
  const rig = await worktreeRig("seq 20 > lines; echo report > .gitignore");
  const first = await rig.run("write report");
  const run = await rig.followUp(
    first,
    `${edit(1, "agent")}; truncate -s ${LIMITS.workspace.storedFileBytes + 1} dump`,
  );
  expect(await rig.apply(run)).toMatchObject({
    files: [{ path: "lines" }],
    notices: [expect.stringMatching(`"dump", "report".*${run.workspace.path}`)],
  });

  const remove = () => deleteSession(rig.control, actor, run.session_id);
  await expect(remove()).rejects.toThrow('"dump", "report"');
  rig.user(`cp ${run.workspace.path}/report .; rm ${run.workspace.path}/dump`);
  expect(await remove()).toBe(run.session_id);
});
