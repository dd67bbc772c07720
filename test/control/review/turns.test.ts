import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { forkSession } from "../../../src/control/fork.js";
import { pushSession } from "../../../src/control/push.js";
import { decideChanges } from "../../../src/control/review/decide.js";
import { listChanges, readDiff } from "../../../src/control/review/read.js";
import { openStore } from "../../../src/store/open.js";
import { startHermeticDriver } from "../../../src/testing/hermetic-driver.js";
import { commitAll, git, writeFiles } from "../../workspace/sample.js";
import { actor } from "./rig.js";

async function start(options) {
  const driver = await startHermeticDriver(options);
  const { home } = driver;
  const store = await openStore({ home, databaseUrl: `sqlite:${join(home, "holdfast.db")}` });
  onTestFinished(() => store.close().then(driver.close));
  const approve = async (execution) => {
    await driver.decide(execution.pending_approvals[0], "approve");
    return driver.turn(execution.id);
  };
  const lastPrompt = () => JSON.stringify(driver.model.requests.at(-1).messages);
  return { driver, control: { store, home }, approve, lastPrompt };
}

const call = (name, args) => ({ calls: [{ name, args }] });

/** Gives the replies one after another, whichever session asks. */
const inOrder =
  (...replies) =>
  () =>
    replies.shift();

test("one file edited by tool and one by sed both go back, the user's work stays, and the model is told", async () => {
  const { driver, control, approve, lastPrompt } = await start({
    files: { "a.txt": "a\n", "b.txt": "b\n" },
    script: inOrder(
      call("edit_file", { file_path: "a.txt", old_string: "staged", new_string: "by tool" }),
      call("execute", { command: "sed -i.bak s/unstaged/shell/ b.txt && rm b.txt.bak" }),
      "Done.",
      "Understood.",
    ),
  });
  const dir = driver.workspace;
  commitAll(dir);
  writeFiles(dir, { "a.txt": "stashed\n" });
  git(dir, "stash");
  writeFiles(dir, { "a.txt": "staged\n", "b.txt": "unstaged\n", "c.txt": "untracked\n" });
  git(dir, "add", "a.txt");
  const stateOf = () => [
    ...["a.txt", "b.txt", "c.txt", ".git/index"].map((path) => readFileSync(join(dir, path), "latin1")),
    git(dir, "rev-parse", "stash"),
  ];
  const before = stateOf();

  const { id, session_id } = await approve(await driver.run("Edit both files"));
  expect(stateOf().slice(0, 2)).toEqual(["by tool\n", "shell\n"]);
  expect((await listChanges(control, actor, id)).items).toMatchObject([
    { change_set_id: `${id}:0`, path: "a.txt", kind: "modified" },
    { change_set_id: `${id}:1`, path: "b.txt", kind: "modified" },
  ]);
  await decideChanges(control, actor, id, { action: "discard" });
  expect(stateOf()).toEqual(before);
  await driver.run({ session_id, message: "What now?" });
  expect(lastPrompt()).toMatch(/discarded your changes.*a\.txt.*b\.txt/);
});

/** A reply that comes after a person has done something while the model was thinking. */
const after = (act, reply) => async () => {
  await act();
  return reply;
};

async function runBesidePerson(files, repliesFor, policy = { default: "allow" }) {
  const save = (saved) => () => writeFiles(driver.workspace, saved);
  const replies = repliesFor(save, (path) => join(driver.workspace, path));
  const script = ({ step }) => (typeof replies[step] === "function" ? replies[step]() : replies[step]);
  const { driver, control, approve } = await start({ files, script });
  let execution = await driver.run({ message: "Work", agent: { policy } });
  while (execution.pending_approvals.length > 0) execution = await approve(execution);
  const { id } = execution;
  const contentOf = (path) => [path, readFileSync(join(driver.workspace, path), "utf8")];
  return {
    decide: (request) => decideChanges(control, actor, id, request),
    unattributed: (await readDiff(control, actor, id)).items.filter((it) => it.unattributed).map(({ path }) => path),
    contents: () => Object.fromEntries(readdirSync(driver.workspace).map(contentOf)),
  };
}

const edit = (file_path, old_string, new_string) => call("edit_file", { file_path, old_string, new_string });

test("a discard stops at what a person saved during a turn, before, between or after the file tools' writes", async () => {
  const files = { agent: "1", before: "1", between: "1", later: "1", removed: "1" };
  const { decide, unattributed, contents } = await runBesidePerson(files, (save, pathOf) => [
    after(save({ before: "1 mine", created: "mine" }), edit("before", "1", "2")),
    after(() => rmSync(pathOf("removed")), edit("between", "1", "2")),
    after(save({ between: "2 mine" }), edit("between", "2", "3")),
    edit("agent", "1", "2"),
    edit("agent", "2", "3"),
    edit("later", "1", "2"),
    after(save({ later: "2 mine" }), "Done."),
  ]);
  expect(unattributed).toEqual(["before", "between", "created", "later", "removed"]);
  const left = { agent: "3", before: "2 mine", between: "3 mine", created: "mine", later: "2 mine" };
  await expect(decide({ action: "discard" })).rejects.toMatchObject({
    code: "discard_conflict",
    message: expect.stringMatching(/"created" has a change that cannot.*"removed".*--include-unattributed/),
  });
  expect(contents()).toEqual(left);
  await decide({ action: "keep", paths: ["created", "later", "removed"] });
  expect((await decide({ action: "discard" })).notices).toEqual([
    expect.stringContaining('"before" is back to what someone else saved'),
    expect.stringContaining('"between"'),
  ]);
  expect(contents()).toEqual({ ...left, agent: "1", before: "1 mine", between: "2 mine" });
});

test("a save before a held command is told from the command's work, and goes only when it is named and included", async () => {
  const { decide, unattributed, contents } = await runBesidePerson(
    { agent: "1", both: "1" },
    (save) => [
      after(save({ early: "mine" }), call("execute", { command: "echo 2 | tee agent both" })),
      edit("agent", "2", "3"),
      edit("both", "2", "3"),
      after(save({ both: "mine" }), "Done."),
    ],
    { default: "ask" },
  );
  expect(unattributed).toEqual(["both", "early"]);
  const discard = (request) => decide({ action: "discard", ...request });
  await expect(discard({ paths: ["both"] })).rejects.toMatchObject({ code: "discard_conflict" });
  await expect(discard({ include_unattributed: true })).rejects.toMatchObject({ code: "invalid_request" });
  await discard({ paths: ["agent", "both"], include_unattributed: true });
  expect(contents()).toEqual({ agent: "1", both: "1", early: "mine" });
});

test("directories that the agent moves or deletes, and a file that it writes and moves, are its own work", async () => {
  const { decide, unattributed } = await runBesidePerson({ "old/a": "1", "gone/b": "1" }, () => [
    call("write_file", { file_path: "old/new", content: "1" }),
    call("read_file", { file_path: "old/new" }),
    call("execute", { command: "mv old moved" }),
    call("delete", { file_path: "gone" }),
    "Done.",
  ]);
  expect(unattributed).toEqual([]);
  expect((await decide({ action: "discard" })).paths).toEqual(["gone/b", "moved/a", "moved/new", "old/a"]);
});

test("a fork goes on from the end of its execution, and knows nothing of what came after", async () => {
  const write = (content) => call("write_file", { file_path: "state", content });
  const { driver, control, lastPrompt } = await start({
    script: inOrder(write("early"), "First answer.", write("late"), "Second answer.", write("forked"), "Third answer."),
  });
  const first = await driver.run("First task");
  await driver.run({ session_id: first.session_id, message: "Second task" });

  const fork = await forkSession(control, actor, first.id);
  const stateIn = (dir) => readFileSync(join(dir, "state"), "utf8");
  expect(stateIn(fork.workspace_dir)).toBe("early");
  expect((await driver.run({ session_id: fork.session_id, message: "Third task" })).result).toBe("Third answer.");
  expect(lastPrompt()).toMatch(/First task.*Created state.*First answer.*Third task/);
  expect(lastPrompt()).not.toContain("Second");
  expect([stateIn(fork.workspace_dir), stateIn(driver.workspace)]).toEqual(["forked", "late"]);
});

test("a cloned workspace reaches its origin as a branch only once the push is approved", async () => {
  const replies = inOrder(call("write_file", { file_path: "new.txt", content: "work" }), "Done.", undefined, "Pushed.");
  const { driver, control, approve } = await start({
    script: ({ messages }) => replies() ?? call("execute", { command: /^\{ git .*/m.exec(messages.at(-1).text)[0] }),
  });
  commitAll(driver.workspace);
  const { id } = await driver.run({ message: "Add a file", workspace: { repo: driver.workspace } });

  const held = await driver.turn((await pushSession(control, actor, id, { branch: "result" })).id);
  expect([held.phase, git(driver.workspace, "branch", "--list", "result")]).toEqual(["WAITING_FOR_APPROVAL", ""]);
  expect((await approve(held)).tool_calls).toMatchObject([{ exit_code: 0 }]);
  expect(git(driver.workspace, "show", "result:new.txt")).toBe("work");
});
