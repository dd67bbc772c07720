import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { decideChanges } from "../../../src/control/review/decide.js";
import { actor, reviewRig } from "./rig.js";

async function setUp(files = {}) {
  const rig = await reviewRig(files);
  const run = await rig.start();
  return {
    ...run,
    sh: rig.sh,
    read: (path: string) => readFileSync(join(rig.workspaceDir, path), "utf8"),
    save: (path: string, text: string) => writeFileSync(join(rig.workspaceDir, path), text),
    decide: (action, shown) =>
      decideChanges(rig.control, actor, run.id, { action, versions: shown.map(({ version }) => version) }),
    rows: async () => (await run.diff()).map((it) => [it.renamed_from, it.path, it.decision].filter(Boolean).join(" ")),
  };
}

test.for(["keep", "discard"])("a %s by versions leaves the files that were changed afterwards", async (action) => {
  const run = await setUp();
  await run.turn("echo 1 > seen");
  const shown = await run.diff();
  await run.turn("echo 2 > unseen");
  expect((await run.decide(action, shown)).paths).toEqual(["seen"]);
  expect(await run.rows()).toEqual([`seen ${action}`, "unseen"]);
  expect(run.read("unseen")).toBe("2\n");
});

test("nothing is decided once a shown file has been changed again, or kept by someone else", async () => {
  const run = await setUp();
  await run.turn("echo 1 > a; echo 1 > b");
  const first = await run.diff();
  await run.turn("echo 2 > a");
  await expect(run.decide("discard", first)).rejects.toMatchObject({ code: "conflict" });
  const second = await run.diff();
  await run.keep(["b"]);
  await expect(run.decide("discard", second)).rejects.toMatchObject({ code: "conflict" });
  expect(await run.rows()).toEqual(["a", "b keep"]);
});

test("each row of a file that is listed twice is decided alone, and the later is discarded first", async () => {
  const run = await setUp({ a: "0\n" });
  await run.turn("echo 1 > a");
  run.save("a", "mine\n");
  await run.turn("echo 2 > a");
  const [earlier, later] = await run.diff();
  await expect(run.decide("discard", [earlier])).rejects.toThrow("discard its later change first");
  await run.decide("keep", [earlier]);
  expect(await run.rows()).toEqual(["a keep", "a"]);
  await run.decide("discard", [later]);
  expect(await run.rows()).toEqual(["a keep", "a discard"]);
  expect(run.read("a")).toBe("mine\n");
});

test("an undo that is sent twice takes back one discard", async () => {
  const run = await setUp();
  await run.turn("echo 1 > a; echo 1 > b");
  await run.discard(["a"]);
  await run.discard(["b"]);
  const shown = await run.diff();
  await run.decide("undo", shown);
  await expect(run.decide("undo", shown)).rejects.toMatchObject({ code: "conflict" });
  expect(await run.rows()).toEqual(["a discard", "b"]);
});

test("a file that is moved and then rewritten is one row, as is an empty one, and a discard moves each back", async () => {
  const run = await setUp({ "old/main.py": "one\ntwo\n", "old/__init__.py": "", "gone.txt": "" });
  await run.turn("mv old new; rm gone.txt; : > other.txt");
  await run.turn("echo three > new/main.py");
  const renames = ["old/__init__.py new/__init__.py", "old/main.py new/main.py"];
  expect(await run.rows()).toEqual(["gone.txt", ...renames, "other.txt"]);
  const [, , main] = await run.diff();
  expect(main.patch).toContain("-one\n-two\n+three\n");
  await run.decide("discard", [main]);
  await run.discard(["new/__init__.py"]);
  expect(await run.rows()).toEqual(["gone.txt", ...renames.map((row) => `${row} discard`), "other.txt"]);
  expect(run.sh("find old new -type f 2>/dev/null | sort")).toBe("old/__init__.py\nold/main.py\n");
});
