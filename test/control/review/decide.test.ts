import * as fs from "node:fs";
import { expect, test, vi } from "vitest";
import { decideChanges } from "../../../src/control/review/decide.js";
import { listFileDecisions } from "../../../src/store/review.js";
import { commitAll } from "../../workspace/sample.js";
import { actor, reviewRig, VARIED } from "./rig.js";

const conflictNaming = (text) => ({ code: "discard_conflict", message: expect.stringContaining(text) });

test("a discard takes back the agent's edits and leaves the user's work, index and stash alone", async () => {
  const rig = await reviewRig({ "a.txt": "a\n", "b.txt": "b\n", "c.txt": "c\n" });
  commitAll(rig.workspaceDir);
  rig.sh(
    "echo stashed >> c.txt; git stash -q; echo staged >> a.txt; git add a.txt; echo mine >> b.txt; echo new > d.txt",
  );
  const stateOf = () => rig.treeOf() + rig.sh("cksum .git/index; git stash list; git stash show -p");
  const before = stateOf();
  const run = await rig.start();
  await run.turn("echo agent >> a.txt");
  await run.turn("sed -i.bak s/mine/theirs/ b.txt");
  expect(await run.discard()).toEqual({
    action: "discard",
    paths: ["a.txt", "b.txt", "b.txt.bak"],
    left_in_place: [],
    undo_command: expect.stringMatching(/^holdfast discard aex_\w+ --undo$/),
  });
  expect(stateOf()).toBe(before);
  expect(await run.notes()).toEqual([expect.stringContaining('"a.txt", "b.txt", "b.txt.bak"')]);
});

test("binary files, modes, links, odd names and changes of type all go back", async () => {
  const rig = await reviewRig();
  rig.sh(`${VARIED.setUp}; chmod 600 dos.txt; mkdir nested; echo 1 > nested/in; git -C nested init -q`);
  const before = rig.treeOf();
  const run = await rig.start();
  await run.turn(`${VARIED.change}; echo 2 > nested/in; ${process.platform === "linux" ? "echo 1 > $'\\xff'" : ":"}`);
  await run.discard();
  expect(rig.treeOf()).toBe(before);
});

test("a later edit stops the whole discard, and keeping that file lets the rest go", async () => {
  const rig = await reviewRig({ a: "1", b: "1" });
  const run = await rig.start();
  await run.turn("echo 2 > a; echo 2 > b");
  rig.sh("echo mine >> b");
  const before = rig.treeOf();
  await expect(run.discard()).rejects.toMatchObject(conflictNaming('"b" has been changed since'));
  expect(rig.treeOf()).toBe(before);
  expect(await run.notes()).toEqual([]);
  await run.keep(["b"]);
  expect((await run.discard()).paths).toEqual(["a"]);
  expect(rig.sh("cat a b")).toBe("12\nmine\n");
  expect((await run.changes()).map(({ decision }) => decision)).toEqual(["discard", "keep"]);
});

test("an edit that a person made between two turns is never discarded", async () => {
  const rig = await reviewRig({ a: "1\n" });
  const run = await rig.start();
  await run.turn("echo 2 >> a");
  rig.sh("echo mine >> a; echo mine > b");
  await run.turn("echo 3 >> a");
  await expect(run.discard()).rejects.toMatchObject(conflictNaming('"a" was also changed by someone else'));
  await expect(run.discard(["b"])).rejects.toMatchObject({ code: "not_found" });
  await expect(run.discard(["A.txt"])).rejects.toThrow('did you mean "a"?');
  expect(rig.sh("cat a")).toBe("1\n2\nmine\n3\n");
});

test("another session's edit blocks a discard until it is discarded itself", async () => {
  const rig = await reviewRig({ a: "1\n" });
  const [first, second] = [await rig.start(), await rig.start()];
  await first.turn("echo 2 >> a");
  await second.turn("echo 3 >> a");
  await expect(first.discard()).rejects.toMatchObject(conflictNaming('"a"'));
  await second.discard();
  await first.discard();
  expect(rig.sh("cat a")).toBe("1\n");
});

test.each([
  ["a file where one was deleted", "rm dir/a", "echo mine > dir/a"],
  ["a directory where a file was deleted", "rm dir/a", "mkdir dir/a; echo mine > dir/a/x"],
  ["a file where a directory was deleted", "rm -r dir", "echo mine > dir"],
  ["a link where a directory was deleted", "rm -r dir", "ln -s .. dir"],
])("%s is in the way of a discard", async (_, agent, person) => {
  const rig = await reviewRig({ "dir/a": "1" });
  const run = await rig.start();
  await run.turn(agent);
  rig.sh(person);
  const before = rig.treeOf();
  await expect(run.discard()).rejects.toMatchObject(conflictNaming('"dir/a"'));
  expect(rig.treeOf()).toBe(before);
});

test("a file that the agent only uncovered is not removed", async () => {
  const rig = await reviewRig({ ".gitignore": ".env\ndata/\n", ".env": "KEY=1", "data/set": "1", notes: "mine" });
  const before = rig.treeOf();
  const run = await rig.start();
  await run.turn("echo notes > .gitignore; echo 1 > made");
  expect((await run.discard()).left_in_place).toEqual([".env", "data/set"]);
  expect(rig.treeOf()).toBe(before);
});

test("a discard never removes or replaces a file of which there is no copy", async () => {
  const rig = await reviewRig({ old: "", grown: "" });
  fs.truncateSync(rig.at("old"), 100 << 20);
  const run = await rig.start();
  await run.turn("echo x >> old; truncate -s 70M new grown; touch small");
  await expect(run.discard()).rejects.toMatchObject(
    conflictNaming('"grown" is too large or unreadable to keep a copy of, "old" was too large'),
  );
  expect(await run.discard(["new", "small"])).toMatchObject({
    paths: ["small"],
    left_in_place: ["new"],
    notices: [expect.stringContaining("only you can delete it")],
  });
  expect(fs.readdirSync(rig.workspaceDir)).toEqual(["grown", "new", "old"]);
});

test.each(["dir/moved", "big"])(
  "a rename of a huge file is one change, which discarding %s takes back",
  async (named) => {
    const rig = await reviewRig({ big: "start" });
    fs.truncateSync(rig.at("big"), 70 << 20);
    const { ino } = fs.statSync(rig.at("big"));
    const run = await rig.start();
    await run.turn("mv big halfway");
    await run.turn("mkdir dir; mv halfway dir/moved");
    expect(await run.diff()).toMatchObject([{ kind: "renamed", path: "dir/moved", renamed_from: "big" }]);
    expect((await run.discard([named])).paths).toEqual(["big", "dir/moved"]);
    expect([fs.readdirSync(rig.workspaceDir), fs.statSync(rig.at("big")).ino]).toEqual([["big"], ino]);
    await run.undo();
    expect([fs.readdirSync(rig.workspaceDir), fs.statSync(rig.at("dir/moved")).ino]).toEqual([["dir"], ino]);
  },
);

test("a file that was renamed and edited is one change too", async () => {
  const rig = await reviewRig();
  rig.sh("seq 100 > old");
  const before = rig.treeOf();
  const run = await rig.start();
  await run.turn("mv old new; echo more >> new");
  expect(await run.diff()).toMatchObject([
    { kind: "renamed", additions: 1, deletions: 0, patch: expect.stringContaining("--- a/old\n+++ b/new") },
  ]);
  expect(await run.changes()).toMatchObject([
    { path: "new", kind: "added", renamed_from: "old" },
    { path: "old", kind: "deleted" },
  ]);
  await run.discard(["new"]);
  expect(rig.treeOf()).toBe(before);
});

test("discards are undone one by one, the latest first, and the model is told", async () => {
  const rig = await reviewRig();
  rig.sh(VARIED.setUp);
  const run = await rig.start();
  await run.turn(`${VARIED.change}; echo saved by a person meanwhile > mine`);
  const whole = rig.treeOf();
  await run.discard(["mine"]);
  const withoutMine = rig.treeOf();
  await run.discard();
  await run.undo();
  expect(rig.treeOf()).toBe(withoutMine);
  expect((await run.undo()).paths).toEqual(["mine"]);
  expect(rig.treeOf()).toBe(whole);
  expect((await run.undo()).paths).toEqual([]);
  expect((await run.changes()).filter(({ decision }) => decision)).toEqual([]);
  expect((await run.notes()).at(-1)).toMatch(/undid a discard.*"mine"/);
});

test("an undo stops at an edit made since the discard, until that is moved away", async () => {
  const rig = await reviewRig({ a: "1\n" });
  const run = await rig.start();
  await run.turn("echo 2 > a");
  await run.discard();
  rig.sh("echo mine > a");
  await expect(run.undo()).rejects.toMatchObject(conflictNaming('"a" has been changed since'));
  rig.sh("mv a b");
  await run.undo();
  expect(rig.sh("cat a b")).toBe("2\nmine\n");
});

test("stepping back reaches each earlier version under a person's edits, and undoing brings those back", async () => {
  const rig = await reviewRig({ a: "first\n" });
  const run = await rig.start();
  await run.turn("echo agent > a");
  rig.sh("echo second > a");
  await run.turn("echo agent again > a");
  rig.sh("echo third > a");
  const seen = [];
  for (const act of [run.stepBack, run.stepBack, run.undo, run.undo]) {
    await act(["a"]);
    seen.push(rig.sh("cat a").trim());
  }
  expect(seen).toEqual(["second", "first", "second", "third"]);
});

test("hard links that are discarded together stay one file", async () => {
  const rig = await reviewRig({ a: "1\n" });
  rig.sh("ln a b");
  const run = await rig.start();
  await run.turn("echo 2 > a");
  await run.discard();
  expect(rig.sh("echo 3 >> a; cat b")).toBe("1\n3\n");
});

test("a deleted file comes back with its own permissions", async () => {
  const rig = await reviewRig({ private: "1", shared: "1" });
  rig.sh("chmod 600 private; chmod 750 shared");
  const before = rig.treeOf();
  const run = await rig.start();
  await run.turn("rm private shared");
  await run.discard();
  expect(rig.treeOf()).toBe(before);
});

test("a discard names what commands may have changed out of its sight, a repository first", async () => {
  const rig = await reviewRig({ ".gitignore": "build/\nvendor/\n", "build/out": "1", "vendor/a": "1" });
  commitAll(rig.at("vendor"));
  commitAll(rig.workspaceDir);
  const run = await rig.start();
  await run.turn("echo 2 > vendor/a");
  expect((await run.discard()).notices).toEqual([
    'Whatever commands changed in ignored files stays: "vendor/", "build/".',
  ]);
});

test("a file that only becomes ignored is not reported as deleted", async () => {
  const rig = await reviewRig({ notes: "mine", gone: "1" });
  const run = await rig.start();
  await run.turn("printf 'notes\\ngone\\n' > .gitignore; rm gone");
  expect((await run.changes()).map(({ kind, path }) => `${kind} ${path}`)).toEqual([
    "added .gitignore",
    "deleted gone",
  ]);
});

test("paths may be directories or absolute, and naming a kept file discards it", async () => {
  const rig = await reviewRig();
  const run = await rig.start();
  await run.turn("mkdir src; touch src/a src/b src2 top");
  await run.keep();
  expect((await run.discard()).paths).toEqual([]);
  expect((await run.discard(["./src/", rig.at("top")])).paths).toEqual(["src/a", "src/b", "top"]);
  expect(fs.readdirSync(rig.workspaceDir)).toEqual(["src2"]);
});

test("a decision covers the turns before it and not those after", async () => {
  const rig = await reviewRig({ kept: "", dropped: "" });
  const run = await rig.start();
  await run.turn("echo 1 >> kept; echo 1 >> dropped");
  await run.keep(["kept"]);
  await run.discard(["dropped"]);
  await run.turn("echo 2 >> kept; echo 2 >> dropped");
  await run.discard();
  expect(rig.sh("cat kept dropped")).toBe("1\n");
});

test("nothing is discarded while any turn holds the workspace", async () => {
  const rig = await reviewRig();
  const [done, working] = [await rig.start(), await rig.start()];
  await done.turn("touch a");
  await working.openSpan();
  for (const run of [done, working]) {
    await expect(run.discard()).rejects.toMatchObject({
      code: "conflict",
      message: expect.stringContaining(working.id),
    });
  }
  await working.closeSpan();
  expect((await done.discard()).paths).toEqual(["a"]);
});

test("two discards at once act once and tell the model once", async () => {
  const rig = await reviewRig({ a: "1" });
  const before = rig.treeOf();
  const run = await rig.start();
  await run.turn("echo 2 > a; touch b");
  const outcomes = await Promise.all([run.discard(), run.discard()]);
  expect(outcomes.flatMap(({ paths }) => paths)).toEqual(["a", "b"]);
  expect(rig.treeOf()).toBe(before);
  expect(await run.notes()).toHaveLength(1);
});

test("a discard that a crash cut short is finished by asking again", async () => {
  const rig = await reviewRig({ a: "1", b: "1" });
  const before = rig.treeOf();
  const run = await rig.start();
  await run.turn("echo 2 > a; echo 2 > b; touch c");
  rig.sh(`mkdir .holdfast-staged-${run.id}-dead; mv c .holdfast-staged-${run.id}-dead; printf 1 > a`);
  expect((await run.discard()).paths).toEqual(["a", "b", "c"]);
  expect(rig.treeOf()).toBe(before);
});

/** Discards through a store whose transactions run `around` their work. */
function discardThrough(rig, run, around) {
  const { store } = rig.control;
  const control = {
    ...rig.control,
    store: { ...store, write: (work) => store.write((tx) => around(() => work(tx), tx)) },
  };
  return decideChanges(control, actor, run.id, { action: "discard" });
}

test("if the record of a discard cannot be stored, every file is as it was", async () => {
  const rig = await reviewRig();
  rig.sh(VARIED.setUp);
  const run = await rig.start();
  await run.turn(VARIED.change);
  const before = rig.treeOf();
  const failing = discardThrough(rig, run, async (work, tx) => {
    const result = await work();
    if ((await listFileDecisions(tx, run.id)).length > 0) throw new Error("Cannot commit");
    return result;
  });
  await expect(failing).rejects.toThrow("Cannot commit");
  expect(rig.treeOf()).toBe(before);
  expect(await run.notes()).toEqual([]);
});

test("a save after a command has ended stops a discard, even once a later turn has changed the file again", async () => {
  const { start, sh } = await reviewRig({ agent: "1\n", both: "1\n" });
  const run = await start();
  await run.openSpan();
  sh("echo 2 | tee agent both");
  await run.endCommand();
  // The kernel's clock for files moves in ticks.
  const ended = Date.now();
  await vi.waitUntil(() => Date.now() > ended + 50, { timeout: 30_000 });
  sh("echo mine > both; touch -t 200101010000 both");
  await run.closeSpan();
  await run.turn("echo 3 | tee -a agent both");

  await expect(run.discard()).rejects.toThrow(/because "both" has a change that cannot be traced[^"]*$/);
  await run.discard(["agent"]);
  expect(sh("cat agent both")).toBe("1\nmine\n3\n");
});
