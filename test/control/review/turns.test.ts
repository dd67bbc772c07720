import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { decideChanges, forkSession, listChanges, pushSession } from "../../../src/control/review/index.js";
import { openStore } from "../../../src/store/store.js";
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
