import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { listChanges, readDiff, readPatch } from "../../../src/control/review/read.js";
import { actor, reviewRig, VARIED } from "./rig.js";

test("each turn's changes form a change set, across a pause too", async () => {
  const rig = await reviewRig({ a: "1", b: "1" });
  const run = await rig.start();
  expect(await run.changes()).toEqual([]);
  await run.turn("echo 2 > a; touch fleeting c", { paused: true });
  await run.turn("rm fleeting; echo 3 > c");
  await run.turn("rm b; echo 3 > a");
  const changes = await run.changes();
  expect(changes.map((change) => `${change.change_set_id} ${change.kind} ${change.path}`)).toEqual([
    `${run.id}:0 modified a`,
    `${run.id}:0 added c`,
    `${run.id}:1 modified a`,
    `${run.id}:1 deleted b`,
  ]);
  expect(changes[1].digest).toBe(rig.sh("git hash-object c").trim());
});

test("another org cannot see the changes", async () => {
  const rig = await reviewRig();
  const { id } = await rig.start();
  await expect(listChanges(rig.control, { ...actor, orgId: "other" }, id)).rejects.toMatchObject({ code: "not_found" });
});

test("the diff joins the turns, and shows an open turn so far", async () => {
  const rig = await reviewRig({ "src/a.txt": "1\n" });
  const run = await rig.start();
  await run.turn("echo 2 >> src/a.txt");
  await run.openSpan();
  rig.sh("echo 3 >> src/a.txt; echo 1 > other");
  expect(await run.diff({ paths: ["src"] })).toEqual([
    {
      path: "src/a.txt",
      version: expect.any(String),
      kind: "modified",
      decision: null,
      additions: 2,
      deletions: 0,
      patch: expect.stringMatching(
        /^diff --git a\/src\/a.txt b\/src\/a.txt\nindex .*\n--- a\/src\/a.txt\n\+\+\+ b\/src\/a.txt\n@@ -1 \+1,3 @@\n 1\n\+2\n\+3\n$/,
      ),
    },
  ]);
});

test("a person's edit between turns is not shown as the agent's", async () => {
  const rig = await reviewRig({ a: "" });
  const run = await rig.start();
  await run.turn("echo first >> a");
  rig.sh("echo mine >> a");
  await run.turn("echo second >> a");
  expect((await run.diff()).map(({ patch }) => patch.match(/^\+\w+/gm))).toEqual([["+first"], ["+second"]]);
});

test("each file gets its own diff, whatever it holds and whatever it is called", async () => {
  const rig = await reviewRig();
  rig.sh(VARIED.setUp);
  const run = await rig.start();
  await run.turn(String.raw`${VARIED.change}; printf 'diff --git a/00000000 b/00000000\n' > posing; seq 200000 > long`);
  const byPath = Object.fromEntries((await run.diff()).map((diff) => [diff.path, diff]));
  expect(Object.keys(byPath)).toEqual((await run.changes()).map(({ path }) => path));
  expect(byPath["image.bin"]).toMatchObject({
    omitted: "binary",
    patch: expect.stringContaining("b/image.bin differ"),
  });
  expect(byPath.script.patch).toContain("new mode 100755");
  expect(byPath["becomes-link"]).toMatchObject({ additions: 1, deletions: 1 });
  expect(byPath.posing.patch).toContain("\n+diff --git a/00000000 b/00000000\n");
  expect(byPath['new\nline é "q"'].patch).toContain(String.raw`+++ "b/new\012line \303\251 \042q\042"`);
  expect(byPath.long).toMatchObject({ omitted: "too_large", additions: 200000 });
  expect(byPath.long.patch.length).toBeLessThanOrEqual(512 * 1024);
});

test("a long diff comes in pages", async () => {
  const rig = await reviewRig();
  const run = await rig.start();
  await run.turn("touch a b c d e");
  const pages = [];
  for (let cursor: string | null | undefined; cursor !== null; ) {
    const page = await readDiff(rig.control, actor, run.id, { cursor, limit: 2 });
    pages.push(page.items.map(({ path }) => path).join(""));
    cursor = page.next_cursor;
  }
  expect(pages).toEqual(["ab", "cd", "e"]);
});

test("the session's patch turns its first files into its last, less what was discarded", async () => {
  const rig = await reviewRig();
  rig.sh(`${VARIED.setUp}; cp -RP . ../copy`);
  const first = await rig.start();
  await first.turn(`${VARIED.change}; touch unwanted`);
  await first.discard(["unwanted"]);
  await first.end();
  const second = await rig.start({ session_id: first.sessionId });
  await second.turn("echo more >> script");
  writeFileSync(join(rig.base, "work.patch"), await readPatch(rig.control, actor, second.id));
  rig.sh("git apply ../work.patch", join(rig.base, "copy"));
  expect(rig.treeOf(join(rig.base, "copy"))).toBe(rig.treeOf());
  expect((await readPatch(rig.control, actor, first.id)).toString()).not.toContain("+more");
});
